#include "sched/execution.hpp"

#include <algorithm>
#include <utility>

#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "sched/describe.hpp"
#include "sched/endings.hpp"
#include "sched/leases.hpp"
#include "sched/member_pool.hpp"
#include "sched/other_runtimes.hpp"
#include "sched/progress.hpp"

namespace tasuki::detail {
namespace {

/// Lasts while a body runs, or with no stream a host function. Profilers show it if it has a name.
class body_scope {
 public:
  body_scope(job_group& group, task_span jobs, stream_slot* on)
      : group_(group), jobs_(jobs), on_(on), self_(this_thread()) {
    if (!group.facts().name.empty()) [[unlikely]]
      group.runtime().device->begin_range(escape(group.facts().name));
    group.runtime().observers.tell(&observer::body_begins, group, jobs, on);
    self_.body_slot = on;
  }
  body_scope(const body_scope&) = delete;
  body_scope& operator=(const body_scope&) = delete;

  ~body_scope() {
    self_.body_slot = nullptr;
    group_.runtime().observers.tell(&observer::body_ended, group_, jobs_, on_);
    if (!group_.facts().name.empty()) [[unlikely]]
      group_.runtime().device->end_range();
  }

 private:
  job_group& group_;
  task_span jobs_;
  stream_slot* on_;
  thread_record& self_;
};

bool is_batch(const job_group& group) { return group.facts().kind == verb::batch; }

/// The exception being handled.
failure current_failure(scheduler& runtime) {
  // `pthread_exit` unwinds with no C++ object, and the C library aborts if a handler below swallows that.
  if (!std::current_exception()) return {errc::job_failed, "its body ended the thread"};
  try {
    throw;
  } catch (const failure& bad_launch) {
    runtime.health.declare_if_fatal(bad_launch);
    return bad_launch;
  } catch (...) {
    return {errc::job_failed, "its body threw: " + current_exception_text(), std::current_exception()};
  }
}

bool needs_no_prelude(task_span jobs, const stream_slot& on) {
  for (const task_ptr& job : jobs) {
    if (!job->after().empty()) return false;
    for (const buffer_claim& each : job->claims()) {
      if (!job->runtime().copies.is_steady(each, on)) return false;
    }
  }
  return true;
}

void enqueue_copies_and_waits(job_group& group, task_span jobs, stream_slot& on) {
  scheduler& runtime = group.runtime();
  claim_pointers claims = claims_of(jobs);
  runtime.copies.start_uploads(claims, on, this_thread().streams, is_batch(group));
  fence_set predecessors;
  for (const task_ptr& job : jobs) add_predecessors(*job, predecessors);
  runtime.streams.follow(on, predecessors);
  for (const task_ptr& job : jobs) follow_other_runtimes(*job, on);
  runtime.copies.scrub_on_device(claims, on);
}

/// Gives the jobs that they follow, which they no longer need.
[[gnu::noinline]] std::vector<task_ptr> enqueue_prelude(job_group& group, task_span jobs, stream_slot& on) {
  scheduler& runtime = group.runtime();
  try {
    enqueue_copies_and_waits(group, jobs, on);
  } catch (const failure& refused) {
    runtime.health.declare_if_fatal(refused);
    runtime.streams.give_back(on);
    failure_ptr cause;
    for (const task_ptr& job : jobs)
      cause = fail_unrun(*job, is_batch(group) ? refused.in(describe(group)) : refused);
    throw cause->to_error();
  }
  std::vector<task_ptr> followed;
  for (const task_ptr& job : jobs) {
    runtime.copies.commit(job->claims(), side::device);
    if (!job->after().empty() && !job->state().has(task::flag::provisional))
      std::ranges::move(job->take_predecessors(), std::back_inserter(followed));
  }
  return followed;
}

/// A body that failed may have enqueued work first, so it gets its fence like any other.
void publish(job_group& group, task_span jobs, stream_slot& on, wake_set& ready) {
  intrusive_ptr_add_ref(&group);  // `complete` drops it
  const fence end = on.record(&group);
  on.give_back();  // before the claims, so that the next job on these buffers can take the same stream
  group.runtime().streams.offer(on);
  for (const task_ptr& job : jobs) job->publish(end, ready);
}

[[noreturn, gnu::noinline]] void publish_failure(job_group& group, task_span jobs, stream_slot& on,
                                                 wake_set& ready) {
  const failure thrown = current_failure(group.runtime());
  failure_ptr cause;
  for (const task_ptr& job : jobs) {
    cause = std::make_shared<const failure>(
        (is_batch(group) ? thrown.in(describe(group)) : thrown).in(describe_fully(*job)));
    job->fail(cause);
  }
  publish(group, jobs, on, ready);
  try {
    throw;
  } catch (const failure&) {
    throw cause->to_error();
  }
}

/// Gives the failure of a host job's function, if it throws.
failure_ptr call_on_host(const task_ptr& job, const view* views) {
  try {
    const body_scope running(*job, {&job, 1}, nullptr);
    job->work().body({backend_kind::cpu, nullptr}, views);
    return nullptr;
  } catch (...) {
    return failure_from_body(*job);
  }
}

failure_ptr use_on_host(const task_ptr& job) {
  failure_ptr cause = call_on_host(job, view_list(*job).data());
  if (job->pool() != nullptr) leave_pool(*job);
  job->set_effects(cause != nullptr, true);
  for (buffer_claim& each : job->claims()) end_host_turn(*job, each, cause);
  return cause;
}

failure_ptr hand_over_leases(const task_ptr& job) {
  std::vector<lease_ref> granted(job->access_count());
  grant_leases(*job, granted);
  const view all{granted.data(), granted.size() * sizeof(lease_ref)};
  return call_on_host(job, &all);
}

void run_on_host(const task_ptr& job) {
  begin_host_turn(*job);
  job->set_runner(&this_thread());
  const failure_ptr cause = job->facts().kind == verb::lease_then ? hand_over_leases(job) : use_on_host(job);
  if (cause) job->fail(cause);
  dispose(*job);
  job->set_runner(nullptr);
  finish_on_host(*job);
}

}  // namespace

void enqueue(job_group& group, task_span jobs, stream_slot& on, function_ref<> body, wake_set& ready) {
  group.runtime().observers.tell(&observer::enqueue_begins, group, jobs);
  // A job of another runtime may be the last thing that keeps that, so these go when nobody waits for us.
  std::vector<task_ptr> followed;
  if (!needs_no_prelude(jobs, on)) [[unlikely]]
    followed = enqueue_prelude(group, jobs, on);
  try {
    const body_scope running(group, jobs, &on);
    body();
  } catch (...) {
    publish_failure(group, jobs, on, ready);
  }
  publish(group, jobs, on, ready);
}

void enqueue_for_lease(const task_ptr& lease) {
  enqueue_copies_and_waits(*lease, {&lease, 1}, *lease->own().taken);
  lease->runtime().copies.commit(lease->claims(), side::device);
}

void run_on_device(const task_ptr& job, const borrowed_body& body, wake_set& ready) {
  stream_slot& on = *std::exchange(job->own().taken, nullptr);
  enqueue(
      *job, {&job, 1}, on, [&] { job->runtime().device->run(on.stream(), {body, view_list(*job).data()}); },
      ready);
}

void run_queued(task& job, wake_set& ready) {
  const task_ptr kept(&job);
  if (job.last_wait() == wait_reason::worker) {
    return job.runtime().host_work.serve([&] {
      if (job.state().acquire() && start_queued(job)) run_on_host(kept);
    });
  }
  if (!job.state().acquire() || !advance_queued(job, wait_reason::none) || !start_queued(job)) return;
  try {
    run_on_device(kept, borrowed_body::of(job.work().body), ready);
  } catch (...) {  // NOLINT(bugprone-empty-catch): it is the job's outcome now
  }
}

view_list::view_list(const task& user, std::size_t spare) : views_(spare + user.access_count() + 1) {
  view* views = data() + spare;
  if (const member_pool* const pool = user.pool()) [[unlikely]]
    std::construct_at(views++, view{pool->member_of(user)});
  const bool on_device = user.facts().runs_on() == side::device;
  for (const buffer_claim& held : user.claims()) {
    for (const buffer_access& used : held.accesses) {
      std::construct_at(views + used.argument,
                        on_device ? at_home(held, used, side::device) : host_view(user, held, used));
    }
  }
}

claim_pointers claims_of(task_span jobs) {
  claim_pointers all;
  for (const task_ptr& job : jobs) add_pointers(job->claims(), all);
  return all;
}

failure_ptr failure_from_body(task& job) {
  return std::make_shared<const failure>(current_failure(job.runtime()).in(describe_fully(job)));
}

stream_slot& slot_of_body(const scheduler& runtime, stream where, const char* user) {
  stream_slot* const on = this_thread().body_slot;
  if (on != nullptr && on->stream() == internals::of(where)) {
    if (runtime.streams.contains(*on)) return *on;
    throw error(errc::invalid_argument, concat(user, " of another runtime cannot be used in this body"));
  }
  throw error(errc::invalid_argument,
              concat(user, " works only in a body, on the stream that it was given, and not in launch_on"));
}

}  // namespace tasuki::detail
