#include "batch/batcher.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include "sched/other_runtimes.hpp"
#include "sched/paging.hpp"
#include "sched/progress.hpp"
#include "sched/waiting.hpp"

namespace tasuki::detail {
namespace {

/// Enough for one batch to upload, one to compute and one to download while the next is launched.
constexpr std::size_t max_on_device = 4;

/// Getting this many jobs ready takes a dispatcher as long as launching them, so another might as well begin.
constexpr std::size_t crowd = 32;
constexpr std::size_t jobs_per_look = 16;
constexpr std::size_t max_open_for_crowd = 8;
constexpr std::size_t max_on_device_for_crowd = 8;

/// Whether it can go on any stream, and take others on its own, without anybody waiting for unrelated work.
bool can_start_at_once(task& job) {
  if (foreign_stream_awaited(job) != 0) return false;
  fence_set earlier;
  earlier.add({job.own().taken->index(), job.own().taken->recorded()});
  add_predecessors(job, earlier);
  return std::ranges::all_of(
      earlier, [&](fence each) { return job.runtime().streams.of(each).has_reached(each.sequence()); });
}

}  // namespace

// Queued jobs.

/// If not, it sees to it that the line is looked at again.
bool batcher::may_open(priority level, line& waiting, std::size_t jobs) {
  const bool crowded = jobs >= crowd && !function.is_serial;
  if (waiting.due == time_point{} && level == priority::normal && settings.max_delay.count() != 0)
    waiting.due = clock::now() + settings.max_delay;
  if (waiting.open >= (crowded ? std::min(max_open_for_crowd, runtime->settings.dispatchers) : 1)) return false;
  if (waiting.due != time_point{} && clock::now() < waiting.due) {
    if (!std::exchange(waiting.has_timer, true)) {
      runtime->chores.call_at(waiting.due, [kind = weak_from_this(), level] {
        if (const auto alive = kind.lock()) alive->look(level, true);
      });
    }
    // Last, since a shutdown closes the gate first and hurries the timer second.
    if (!runtime->gate.closed()) return false;
  }
  if (waiting.on_device.size() < (crowded ? max_on_device_for_crowd : max_on_device)) return true;
  if (!std::exchange(waiting.hurried, true)) {
    for (const fence each : waiting.on_device) runtime->streams.want(each);
  }
  return false;
}

void batcher::send_those_due(priority level, line& waiting, wake_set& ready) {
  std::erase_if(waiting.on_device, [&](fence each) { return runtime->streams.is_done(each); });
  for (;;) {
    const std::size_t all = waiting.jobs.size();
    if (all == 0) waiting.due = {};  // until then, what is left behind may be the oldest
    const std::size_t left = all - std::min(all, waiting.reserved.load());
    const bool full = left >= settings.max_size;
    if (left == 0 || (!full && !may_open(level, waiting, left))) return;
    const std::size_t size = std::min(left, settings.max_size);
    waiter_ptr next =
        job_batch::make(shared_from_this(), level, full ? batch_role::full : batch_role::open, size);
    if (!next) return;
    waiting.reserved += size;
    waiting.open += full ? 0 : 1;
    // First, because the dispatcher at hand is quicker than one that must be woken.
    ready.insert(ready.begin(), std::move(next));
  }
}

void batcher::look(priority level, bool timer_rang) {
  wake_set ready;
  {
    line& waiting = line_of(level);
    const lock_guard lock(waiting.guard);
    if (timer_rang) waiting.has_timer = false;
    send_those_due(level, waiting, ready);
  }
  wake_all(ready);
}

void batcher::add(task& job) {
  const priority level = job.facts().level;
  // While jobs wait, a batch or the timer is sure to look at the line again. Other looks only save time.
  const std::size_t waiting = line_of(level).jobs.add(job);
  if (waiting == 1 || waiting % jobs_per_look == 0 || waiting % settings.max_size == 0) look(level);
}

void batcher::send_alone(task& job) {
  const auto own = job_batch::make(shared_from_this(), job.facts().level, batch_role::following);
  own->set_aside({&job});
  own->wake();
}

void batcher::gather(priority level, std::size_t reserved, std::vector<task_ptr>& jobs, wake_set& ready) {
  line& waiting = line_of(level);
  const std::size_t all = waiting.jobs.size();
  const std::size_t available = std::max(reserved, all - std::min(all, waiting.reserved.load() - reserved));
  // It waits for memory at every job, so not under the lock.
  waiting.jobs.take(jobs, std::min(jobs.size() + available, settings.max_size));
  const lock_guard lock(waiting.guard);
  waiting.reserved -= reserved;
  send_those_due(level, waiting, ready);
}

void batcher::departed(priority level, batch_role role, fence position, wake_set& ready) {
  line& waiting = line_of(level);
  const lock_guard lock(waiting.guard);
  if (role == batch_role::open) --waiting.open;
  if (position) waiting.on_device.push_back(position);
  waiting.hurried = false;
  send_those_due(level, waiting, ready);
}

void batcher::finished(priority level, wake_set& ready) {
  line& waiting = line_of(level);
  const lock_guard lock(waiting.guard);
  send_those_due(level, waiting, ready);
}

// Jobs that their group holds back.

void batcher::hold_back(task& job) {
  job.note_wait(wait_reason::flight);
  drop_pages(job);
  if (!release(job)) return;
  const priority level = job.facts().level;
  line& waiting = line_of(level);
  const lock_guard lock(waiting.guard);
  if (!waiting.held.contains(job.group()))
    std::erase_if(waiting.held, [](const auto& each) { return each.second.group.expired(); });
  backlog& own = waiting.held[job.group()];
  own.group = job.facts().group;
  own.jobs.push(job);
  // Whoever aborts it says so first and unlinks it second, so one of us takes it out.
  if (job.state().is_aborted()) own.jobs.remove(job);
  own.has_batch = own.has_batch || job_batch::send_for(shared_from_this(), level, job.facts().group);
}

void batcher::gather_held(priority level, group_id group, std::vector<task_ptr>& jobs) {
  line& waiting = line_of(level);
  const lock_guard lock(waiting.guard);
  backlog& own = waiting.held.at(group);
  own.jobs.take(jobs, settings.max_size);
  own.has_batch = !own.jobs.empty() && job_batch::send_for(shared_from_this(), level, own.group.lock());
}

// Jobs from `launch`.

void batcher::launch(const task_ptr& job) {
  runtime->copies.make_room_for_results(job->claims(), runtime->memory_waits,
                                        runtime->memory.limit(side::host));
  const call_facts& facts = job->facts();
  const bool may_share = facts.may_wait && facts.level == priority::normal && settings.max_size > 1;
  std::vector<task_ptr> jobs{job};
  if (!may_share || !can_start_at_once(*job)) return lead(std::move(jobs), false);
  if (await_turn(*job, jobs)) return lead(std::move(jobs), true);
  if (stream_slot* const unused = std::exchange(job->own().taken, nullptr)) runtime->streams.give_back(*unused);
}

/// Adds the followers to `jobs`, or gives false if another thread has launched this one. At the job's time
/// limit it takes a turn beyond the number.
bool batcher::await_turn(task& job, std::vector<task_ptr>& jobs) {
  const auto await = [&](time_point deadline, function_ref<bool> ready) {
    return block(
        {*runtime, wait::goal::handling, &job, job.changed(), ready, deadline, job.facts().where, false},
        {.is_imminent = true});
  };
  const auto was_launched = [&] { return job.position() || job.state().has_finished(); };
  for (bool in_time = true, is_back = false; !launches_.try_lead(!in_time, jobs, settings.max_size - 1);
       is_back = true) {
    job.note_wait(wait_reason::batch);
    launches_.join(job, is_back);
    in_time = await(job.facts().deadline, [&] { return was_launched() || launches_.has_free_turn(); });
    if (was_launched()) return false;
    if (!launches_.leave(job)) {
      await(never, was_launched);
      return false;
    }
  }
  return true;
}

/// The first of the jobs is the caller's own.
void batcher::lead(std::vector<task_ptr> jobs, bool has_turn) {
  task& own = *jobs.front();
  stream_slot& on = *std::exchange(own.own().taken, nullptr);
  wake_set ready(std::next(jobs.begin()), jobs.end());
  for (const waiter_ptr& follower : ready) prefetch_to_write(follower.get(), sizeof(task));
  job_batch::make(shared_from_this(), own.facts().level, batch_role::launched)
      ->launch(std::move(jobs), on, ready);
  if (has_turn) launches_.end_turn();
  wake_all(ready);
  on.tidy();
}

}  // namespace tasuki::detail
