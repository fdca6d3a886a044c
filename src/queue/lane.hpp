#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "queue/end_flags.hpp"
#include "queue/stall_line.hpp"

namespace tasuki::detail {

/// A stream and a ring of events. Each job or batch of copies ends with an event, whose number makes a `mark`.
///
///  1. One thread at a time has taken the lane, and only that one enqueues on it. Any thread may poll it.
///  2. retired <= done <= recorded. A slot is reused only when retired.
///  3. A thread that is slow to use a slot's event may find it recorded again. That stands for later work that
///     is also enqueued already, so it can wait too long but never too little, and never in a cycle.
class lane {
 public:
  lane(engine& owner, std::size_t index, priority level, std::size_t lanes, std::uint64_t* flag_words);

  [[nodiscard]] engine& runtime() const noexcept { return engine_; }
  [[nodiscard]] std::size_t index() const noexcept { return index_; }
  [[nodiscard]] stream_id stream() const noexcept { return stream_; }

  [[nodiscard]] std::uint64_t recorded() const noexcept { return recorded_.load(); }
  [[nodiscard]] std::uint64_t done() const noexcept { return done_.load(); }
  [[nodiscard]] std::uint64_t retired() const noexcept { return retired_.load(); }
  [[nodiscard]] bool idle() const noexcept { return retired() == recorded(); }
  [[nodiscard]] std::size_t jobs_in_flight() const noexcept {
    const std::uint64_t ended = jobs_retired_.load();
    return jobs_published_.load() - ended;
  }
  /// For one more job and its copies.
  [[nodiscard]] bool has_room() const noexcept {
    const std::uint64_t ended = retired();
    return jobs_in_flight() < max_jobs_ && recorded() - ended + events_per_job <= last_slot_ + 1;
  }

  [[nodiscard]] bool try_take() noexcept;
  /// The same without waking the completion thread, for a call that may yet be refused. If it goes on, it must
  /// call `completion::notice_work` itself.
  [[nodiscard]] bool try_take_quietly() noexcept;
  /// The release pairs with `try_take`. A task that stalls at this very moment is left to the completion
  /// thread.
  void give_back() noexcept { taken_.store(false, std::memory_order_release); }
  [[nodiscard]] bool taken() const noexcept { return taken_.load(); }

  /// Whether new work here comes after `earlier` anyway.
  [[nodiscard]] bool follows(mark earlier) const noexcept;

  // For the thread that has taken the lane.

  /// Makes later work wait for `earlier`, unless that is needless.
  void follow(mark earlier);

  /// Keeps these until the next event has happened.
  void retain(const hold& used);
  void retain(std::shared_ptr<const void> used);

  /// Holds later work on `behind` until the work now on `ahead` has ended. One of them is another code's
  /// stream.
  void bridge(stream_id ahead, stream_id behind);

  /// Records the next event. It cannot fail: if the backend refuses, the stream is drained instead, and failing
  /// that the device is lost. Nobody knows of the event until `publish`.
  void record() noexcept;
  /// `ending` is the job or batch that the event ends, or null after copies.
  mark publish(task_ptr ending) noexcept;

  // For any thread.

  /// Whether the event has happened. It retires nothing, so that a waiter can go on at once.
  bool has_reached(std::uint64_t sequence);
  /// The same for a thread that will look again: false while another is asking the device about that event,
  /// or while its flags are down, because each query slows every launch.
  bool seems_to_have_reached(std::uint64_t sequence);
  /// Retires what is known to have happened, unless another thread is at it.
  void tidy();
  /// The same, and waits for that other thread.
  void retire_known();

  /// Asks the device about one event, and retires all up to it if it has happened.
  bool poll(std::uint64_t sequence);
  /// Retires all that has happened.
  void poll();
  /// For a lane that is full. Retires enough for `has_room`, and gives false if too little has happened.
  bool make_room();

  /// Resumes the task when the event is retired. False if it already is.
  bool watch(std::uint64_t sequence, task& watcher);

  /// Visits the jobs in flight, oldest first, with their sequence numbers, until `visit` gives false.
  void for_each_job(const std::function<bool(task&, std::uint64_t)>& visit);

  std::atomic<std::uint64_t> wanted{0};       ///< The latest event that somebody waits for.
  std::atomic<std::uintptr_t> stalls_for{0};  ///< As in the options of a launch here since the lane was idle.
  stall_line stalled;                         ///< Jobs that belong behind this lane's work and found it full.
  std::atomic<std::uint64_t> event_waits{0};
  std::atomic<std::uint64_t> jobs_succeeded{0};
  alignas(cache_line) end_flags flags;

 private:
  static constexpr std::size_t events_per_job = 2;  // one after its uploads, which readers share, and its own

  struct extras {
    boost::container::small_vector<buffer_ptr, 2> buffers;
    std::vector<std::shared_ptr<const void>> objects;
    std::vector<task_ptr> watchers;
  };
  struct slot {
    event_id event = nullptr;
    std::atomic<bool> in_question{false};
    task_ptr job;
    std::unique_ptr<extras> more;

    extras& extended();
  };

  slot& slot_for(std::uint64_t sequence) noexcept { return slots_[sequence & last_slot_]; }
  bool has_happened(std::uint64_t sequence);
  void retire_through(std::uint64_t sequence);
  void retire_and_unlock(std::uint64_t sequence);
  void retire(slot& ended, buffer_releases& buffers);

  engine& engine_;
  std::size_t index_;
  std::size_t max_jobs_;
  stream_id stream_;
  event_id bridge_event_ = nullptr;
  std::size_t last_slot_;  // one less than a power of two
  std::vector<slot> slots_;
  // Per lane, the latest mark that this one has waited for. Relaxed, and paired with nothing: its writers are
  // ordered by `taken_`, and other readers use it only as a hint.
  std::vector<std::atomic<std::uint64_t>> followed_;

  alignas(cache_line) std::atomic<bool> taken_{false};
  std::atomic<std::uint64_t> recorded_{0};
  std::atomic<std::uint64_t> jobs_published_{0};

  alignas(cache_line) mutex retiring_;
  std::atomic<std::uint64_t> done_{0};
  std::atomic<std::uint64_t> retired_{0};
  std::atomic<std::uint64_t> jobs_retired_{0};
};

}  // namespace tasuki::detail
