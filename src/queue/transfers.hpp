#pragma once

// Brings a task's data to the side that it runs on, and orders it behind earlier work. All of these are for the
// task's driver, and those after `windows_for` need its claims granted.

#include "queue/task.hpp"

namespace tasuki::detail {

copy_channel channel_on(engine& runtime, const lane& on, copy_group* group = nullptr);

/// The windows that a host task's hold on a staged buffer needs: one per run of overlapping uses.
std::vector<window_ptr> windows_for(const hold& staged);

/// Sets `user.settled`, which lets the steady state skip most of what follows.
void note_if_settled(task& user);

/// Adds the unfinished device work on its buffers that the task must follow.
void add_predecessors(task& user, mark_set& into);

/// Whether a host task needs a lane, and if so what the copies must follow.
bool needs_download(task& user, mark_set& predecessors);

/// Enqueues the copies that the task lacks, with an event of their own: they belong to the buffer, and another
/// reader must not have to wait for this task's work to get them.
void start_copies(task& user, lane& on);

/// The same for all the jobs of a batch, in one driver call.
void start_uploads(task& carrier, lane& on);

// A lease on a batched job's small result would cost a driver call of its own, so the batch brings all of them
// back in one. That is a guess at what is wanted, so no job waits for it or fails with it.

/// Gives those buffers their host side, while pinned memory is plentiful. They keep it.
void make_room_for_results(task& job);
/// Call after the batch's work is enqueued, and before its event. False if there were none.
bool download_results(task& carrier, lane& on);

/// Zeroes what the jobs overwrite, where it may hold another buffer's bytes. It is the last step before
/// `commit` that can fail, and the jobs' own event ends it.
void scrub_on_device(std::span<const task_ptr> jobs, lane& on);

/// Notes the task's writes, once it is sure to run and has followed all its predecessors. For the host it also
/// does the zeroing.
void commit(task& user);

inline view at_home(const hold& held, const use& used, side where) {
  std::byte* const base = held.buffer->data.home(where).data();
  return {base == nullptr ? nullptr : base + used.range.begin, used.range.size()};
}

/// The views of all a task's accesses, in their order, after `spare` empty ones.
class view_list {
 public:
  explicit view_list(const task& user, std::size_t spare = 0);
  view* data() noexcept { return views_.begin(); }

 private:
  short_array<view, 8> views_;
};

/// Where a use's bytes are, and where the user's code is to reach them, which differs only in checking mode.
view memory_of(const task& user, const hold& held, const use& used);
view view_of(const task& user, const hold& held, const use& used);

/// Uploads what the host wrote to a staged buffer. Says how the claim ends, and marks the uses if the copy
/// failed.
ending write_back(task& user, hold& held, failure_ptr cause);

}  // namespace tasuki::detail
