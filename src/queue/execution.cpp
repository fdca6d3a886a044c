#include "queue/execution.hpp"

#include <mutex>

#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "queue/checks.hpp"
#include "queue/describe.hpp"
#include "queue/endings.hpp"
#include "queue/engine.hpp"
#include "queue/leases.hpp"
#include "queue/progress.hpp"
#include "queue/trace.hpp"
#include "queue/transfers.hpp"

namespace tasuki::detail {
namespace {

/// Shows a named job in profilers for a scope.
class named_range {
 public:
  explicit named_range(const task& job) : device_(job.name.empty() ? nullptr : job.runtime->device.get()) {
    if (device_ != nullptr) [[unlikely]]
      device_->begin_range(escape(job.name));
  }
  named_range(const named_range&) = delete;
  named_range& operator=(const named_range&) = delete;
  ~named_range() {
    if (device_ != nullptr) [[unlikely]]
      device_->end_range();
  }

 private:
  backend* device_;
};

bool needs_no_prelude(const task& job, const lane& on) {
  return job.after.empty() &&
         std::ranges::all_of(job.holds, [&](const hold& each) { return is_steady(each, on.index()); });
}

[[gnu::noinline]] void enqueue_prelude(task& job, lane& on) {
  try {
    note_if_settled(job);
    if (!job.settled) start_copies(job, on);
    follow_predecessors(job, on);
    const task_ptr alone(&job);
    scrub_on_device({&alone, 1}, on);
  } catch (const failure& refused) {
    throw fail_unrun(job, refused)->to_error();
  }
  if (!job.settled) commit(job);
}

/// A body that failed may have enqueued work first, so it gets its event like any other.
[[gnu::always_inline]] inline void publish(task_ptr for_lane, lane& on, const failure_ptr& cause,
                                           ready_parties& ready) {
  task& job = *for_lane;
  engine& runtime = *job.runtime;
  on.record();
  if (trace::enabled()) trace::body(job);
  {
    // Another thread may retire the job from here on, and must leave it its buffers until the claims are
    // released. That thread waits for the position, and then for the guard. Nobody else has a launch's handle
    // yet.
    std::unique_lock lock(job.guard, std::defer_lock);
    if (job.is_queued() || cause) lock.lock();
    const mark position = on.publish(std::move(for_lane));
    on.give_back();  // before the claims, so that the next job on these buffers can take the same lane
    release_enqueued(job, position, cause, ready);
  }
  runtime.lanes.offer(on);
}

/// Calls a host job's function, and gives its failure if it throws.
failure_ptr call_on_host(task& job, const view* views) {
  try {
    const named_range range(job);
    const checks::body_scope checked(job, nullptr);
    job.body({backend_kind::cpu, nullptr}, views);
    return nullptr;
  } catch (...) {
    return failure_from_body(job);
  }
}

failure_ptr use_on_host(task& job) {
  failure_ptr cause = call_on_host(job, view_list(job).data());
  if (trace::enabled()) trace::host_job(job);
  set_outcomes(job, cause != nullptr, true);
  for (hold& each : job.holds) end_host_turn(job, each, cause);
  return cause;
}

failure_ptr hand_over_leases(task& job) {
  std::vector<lease_ref> granted(job.uses.size());
  grant_leases(job, granted);
  const view all{granted.data(), granted.size() * sizeof(lease_ref)};
  return call_on_host(job, &all);
}

}  // namespace

failure_ptr failure_from_body(task& job) {
  // `pthread_exit` unwinds with no C++ object, and the C library aborts if a handler below swallows that.
  if (!std::current_exception()) {
    const failure cut_short(errc::job_failed, "its body ended the thread");
    return std::make_shared<const failure>(cut_short.in(describe_fully(job)));
  }
  try {
    throw;
  } catch (const failure& bad_launch) {
    job.runtime->fault.declare_if_fatal(bad_launch);
    return std::make_shared<const failure>(bad_launch.in(describe_fully(job)));
  } catch (...) {
    const failure thrown(errc::job_failed, "its body threw: " + current_exception_text(),
                         std::current_exception());
    return std::make_shared<const failure>(thrown.in(describe_fully(job)));
  }
}

[[gnu::noinline]] void fail_entered(task& job, lane& on, ready_parties& ready) {
  const failure_ptr cause = failure_from_body(job);
  publish(task_ptr(&job), on, cause, ready);
  try {
    throw;
  } catch (const failure&) {
    throw cause->to_error();
  }
}

void follow_predecessors(task& job, lane& on) {
  mark_set predecessors;
  add_marks_of_after(job, predecessors);
  add_predecessors(job, predecessors);
  for (const mark each : predecessors) on.follow(each);
}

void call_body(task& job, lane& on, const backend::body& body) {
  const named_range range(job);
  thread_record& self = job.kind == verb::launch ? *job.caller : this_thread();
  self.body_lane = &on;
  const scope_exit left([&] { self.body_lane = nullptr; });
  const checks::body_scope checked(job, &on);
  job.runtime->device->run(on.stream(), body);
}

lane& lane_of_body(const engine& runtime, stream where, const char* user) {
  lane* const on = this_thread().body_lane;
  if (on != nullptr && on->stream() == internals::of(where)) {
    if (&on->runtime() == &runtime) return *on;
    throw error(errc::invalid_argument, concat(user, " of another runtime cannot be used in this body"));
  }
  throw error(errc::invalid_argument,
              concat(user, " works only in a body, on the stream that it was given, and not in launch_on"));
}

// NOLINTNEXTLINE(bugprone-exception-escape): only if the heap fails
void release_enqueued(task& job, mark position, const failure_ptr& cause, ready_parties& ready) noexcept {
  set_outcomes(job, cause != nullptr, true);
  if (cause) [[unlikely]]
    job.outcome = cause;
  // Whoever gets a buffer next may look at a queued job's handle at once.
  if (job.is_queued()) job.position.store(position, std::memory_order_release);
  const ending how{true, position, cause};
  for (hold& each : job.holds) each.target->release(each, how, ready);
  job.position.store(position, std::memory_order_release);
  if (job.is_queued() && job.awaited) [[unlikely]] {
    ready.insert(ready.end(), job.followers.begin(), job.followers.end());
    job.followers.clear();
    job.runtime->completer.want(position);
  }
}

bool enter_queued(task& job) {
  if (job.deadline != never && clock::now() >= job.deadline) job.control.doom(errc::timed_out);
  if (job.runtime->fault.lost()) job.control.doom(errc::device_lost);
  if (!job.control.enter()) {
    fail_unrun(job, failure_of_doom(job));
    return false;
  }
  job.runtime->timer.remove(job);
  return true;
}

void run_on_device(task_ptr for_lane, const borrowed_body& body, ready_parties& ready) {
  task& job = *for_lane;
  lane& on = *job.taken_lane;
  if (trace::enabled()) job.entered_at = clock::now();
  if (!needs_no_prelude(job, on)) enqueue_prelude(job, on);
  try {
    call_body(job, on, {body, view_list(job).data()});
  } catch (...) {
    fail_entered(job, on, ready);
  }
  publish(std::move(for_lane), on, nullptr, ready);
}

[[gnu::noinline]] void run_launch(task_ptr for_lane, const borrowed_body& body) {
  ready_parties ready;
  const scope_exit wake([&] { resume_all(ready); });
  run_on_device(std::move(for_lane), body, ready);
}

void run_on_host(task& job) {
  if (trace::enabled()) job.entered_at = clock::now();
  commit(job);
  if (job.runtime->checker != nullptr) checks::begin_host_turn(job);
  job.runner = &this_thread();
  if (const failure_ptr cause = job.kind == verb::lease_then ? hand_over_leases(job) : use_on_host(job)) {
    const std::lock_guard lock(job.guard);
    job.outcome = cause;
  }
  dispose(job);
  job.runner = nullptr;
  finish_on_host(job);
}

}  // namespace tasuki::detail
