#include "queue/progress.hpp"

#include <mutex>

#include "base/scope_exit.hpp"
#include "queue/batcher.hpp"
#include "queue/describe.hpp"
#include "queue/endings.hpp"
#include "queue/engine.hpp"
#include "queue/execution.hpp"
#include "queue/transfers.hpp"
#include "queue/workers.hpp"

namespace tasuki::detail {
namespace {

[[noreturn]] void inherit(const std::string& what, const failure_ptr& cause) {
  const failure_ptr first = first_cause(cause);
  throw failure(errc::dependency_failed,
                what + "; the first cause (" + make_error_code(first->code).message() + "): " + first->text,
                first->exception, first);
}

/// A stream can follow a job of its own runtime as soon as that is enqueued. Anything else awaits its end.
bool may_follow(const task& follower, const task& earlier) {
  const bool by_event = follower.runs_on() == side::device && follower.runtime == earlier.runtime;
  return earlier.finished.load() || (by_event && earlier.position.load());
}

[[gnu::noinline]] obstacle check_after(task& follower) {
  for (const task_ptr& earlier : follower.after) {
    if (const mark position = earlier->position.load(); position && !may_follow(follower, *earlier)) {
      earlier->runtime->lanes.poll(position);
    }
    if (!may_follow(follower, *earlier)) return {.what = obstacle::kind::predecessor, .job = earlier};
  }
  // Only now, so that a job waits for all of them whatever their order, which is what the deadlock check
  // assumes.
  for (const task_ptr& earlier : follower.after) {
    failure_ptr cause;
    {
      const std::lock_guard lock(earlier->guard);
      cause = earlier->outcome;
    }
    if (cause) inherit("it was to follow " + describe(*earlier) + ", which failed", cause);
  }
  return {};
}

void check_data(const task& user) {
  for (const hold& each : user.holds) {
    if (each.inherited)
      inherit("part or all of its range of " + describe(*each.buffer) +
                  " is marked as failed until an overwrite or clear_error()",
              each.inherited);
  }
}

obstacle first_unfinished(const task& follower, const mark_set& marks) {
  const bool looks_again = follower.may_wait && !follower.is_queued() && follower.deadline == never;
  for (const mark each : marks) {
    lane& on = follower.runtime->lanes.of(each);
    const bool reached =
        looks_again ? on.seems_to_have_reached(each.sequence()) : on.has_reached(each.sequence());
    if (!reached) return {.what = obstacle::kind::device, .event = each};
  }
  return {};
}

obstacle advance_on_device(task& job) {
  engine& runtime = *job.runtime;
  mark_set predecessors;
  // A launch goes to its thread's own lane whatever it follows, so the common case skips this.
  if (job.when_ready || !lane_pool::belongs_on_own_lane(job) ||
      runtime.lanes.own_lane(*job.caller) == nullptr) {
    add_marks_of_after(job, predecessors);
    add_predecessors(job, predecessors);
  }
  if (job.when_ready) {
    if (const obstacle running = first_unfinished(job, predecessors)) return running;
    predecessors.clear();
  }
  runtime.fault.check();
  if (job.batch) return {.what = obstacle::kind::batch};
  if (job.taken_lane == nullptr) {
    obstacle no_lane = runtime.lanes.take(job, predecessors);
    if (no_lane || !job.when_ready || job.stalls_for == 0) return no_lane;
  }
  // Its body waits for its own work, so it waits for others' work here, where its time limit holds.
  const mark earlier(job.taken_lane->index(), job.taken_lane->recorded());
  return runtime.lanes.poll(earlier) ? obstacle{} : obstacle{.what = obstacle::kind::device, .event = earlier};
}

[[gnu::noinline]] obstacle advance_on_host(task& user) {
  engine& runtime = *user.runtime;
  mark_set predecessors;
  if (!user.copies_started && needs_download(user, predecessors)) {
    // Every closed loop passes here once per request.
    const bool may_queue = user.may_wait && !user.is_queued();
    runtime.download_turns.enter(may_queue ? runtime.settings.spin : std::chrono::microseconds(0),
                                 user.deadline);
    const scope_exit next_turn([&] { runtime.download_turns.leave(); });
    if (const obstacle no_lane = runtime.lanes.take(user, predecessors)) return no_lane;
    const scope_exit give_back([&] { runtime.lanes.give_back(*std::exchange(user.taken_lane, nullptr)); });
    start_copies(user, *user.taken_lane);
  }
  user.copies_started = true;
  predecessors.clear();
  add_predecessors(user, predecessors);
  if (const obstacle running = first_unfinished(user, predecessors)) return running;
  runtime.fault.check();  // last, because a lost device makes every mark look finished
  return {.what = user.is_queued() ? obstacle::kind::worker : obstacle::kind::none};
}

}  // namespace

bool place(task& placed) {
  const auto result = resource::place(placed.holds, placed.may_wait || placed.is_queued());
  placed.placed = result != resource::placed::refused;
  return result == resource::placed::granted;
}

obstacle advance(task& advanced) {
  engine& runtime = *advanced.runtime;
  runtime.fault.check();
  if (!advanced.placed) {
    // A caller waits for memory before it takes its place, where that holds up nobody.
    if (const obstacle no_memory = runtime.memory_waits.provide(advanced)) return no_memory;
    if (advanced.kind == verb::make_buffer) return {};
    if (!place(advanced) && !(advanced.placed && advanced.unblock())) return {.what = obstacle::kind::claims};
  }
  if (!advanced.after.empty()) {
    if (const obstacle earlier = check_after(advanced)) return earlier;
  }
  check_data(advanced);
  if (const obstacle no_memory = runtime.memory_waits.provide(advanced)) return no_memory;
  return advanced.runs_on() == side::device ? advance_on_device(advanced) : advance_on_host(advanced);
}

bool advance_queued(task& job, obstacle_kind goal) {
  obstacle next;
  try {
    next = advance(job);
  } catch (const failure& why) {
    // Jobs that share a deadline all expire, although the timer ends one before it comes to the next.
    if (job.deadline != never && clock::now() >= job.deadline) job.control.doom(errc::timed_out);
    fail_unrun(job, why);
    return false;
  }
  if (next.what == goal) return true;
  if (set_down(job)) park(job, next);
  return false;
}

bool set_down(task& job) {
  if (job.control.stop_driving()) return true;
  fail_unrun(job, failure_of_doom(job));
  return false;
}

void add_marks_of_after(const task& follower, mark_set& into) {
  for (const task_ptr& earlier : follower.after) {
    if (!earlier->finished.load()) into.add(earlier->position.load());
  }
}

void park(task& parked, const obstacle& at) {
  engine& runtime = *parked.runtime;
  parked.last_event = at.event;
  parked.last_obstacle = at.what;
  switch (at.what) {
    case obstacle::kind::none:
    case obstacle::kind::claims:  // the last grant resumes it
      break;
    case obstacle::kind::room:
      runtime.queue_room.join_line(parked);
      runtime.completer.hurry_for_room();
      break;
    case obstacle::kind::memory:
      runtime.memory_waits.park(parked);
      break;
    case obstacle::kind::predecessor: {
      std::unique_lock lock(at.job->guard);
      if (may_follow(parked, *at.job)) return resume(parked);
      sweep_doomed(at.job->followers);
      at.job->followers.emplace_back(&parked);
      at.job->awaited = true;
      lock.unlock();
      expedite(*at.job);
      break;
    }
    case obstacle::kind::device:
    case obstacle::kind::full_lane:
      if (!runtime.lanes.of(at.event).watch(at.event.sequence(), parked)) return resume(parked);
      runtime.completer.want(at.event);
      break;
    case obstacle::kind::no_lane:
      at.line->add(parked, at.keeps_place);
      runtime.lanes.offer_all();  // one may have come free since it looked
      runtime.completer.hurry();
      break;
    case obstacle::kind::batch: {
      std::unique_lock lock(parked.guard);
      const std::shared_ptr<batcher> kind = parked.batch;
      lock.unlock();
      if (kind) kind->add(parked);
      break;
    }
    case obstacle::kind::worker:
      post_to_worker(parked.kept_runtime, parked.level, [job = task_ptr(&parked)] {
        if (job->control.begin_driving() && enter_queued(*job)) run_on_host(*job);
      });
      break;
  }
}

[[gnu::noinline]] void resume(task& resumed) {
  if (resumed.is_queued()) {
    resumed.runtime->dispatch.push(resumed);
  } else {
    resumed.resumed = true;
    resumed.changed.ring_all();
  }
}

[[gnu::noinline]] void resume_together(engine& runtime, std::span<const task_ptr> tasks) {
  boost::container::small_vector<task_ptr, 8> callers;
  for (const task_ptr& each : tasks) {
    if (each->is_queued() || tasks.size() <= 2) {
      resume(*each);
    } else {
      each->resumed = true;
      callers.push_back(each);
    }
  }
  if (!callers.empty()) runtime.wakes.wake({callers.data(), callers.size()});
}

void expedite(task& job) {
  {
    const std::lock_guard lock(job.guard);
    job.awaited = true;
  }
  if (const mark position = job.position.load()) job.runtime->completer.want(position);
}

}  // namespace tasuki::detail
