#include "sched/job_waits.hpp"

#include "base/text.hpp"
#include "sched/describe.hpp"
#include "sched/endings.hpp"
#include "sched/waiting.hpp"
#include "sync/polling.hpp"

namespace tasuki::detail {
namespace {

bool seems_over(const task& job) {
  const fence position = job.position();
  if (job.state().has_finished() || !position || process::exiting()) return job.state().has_finished();
  return job.runtime().streams.of(position).seems_to_have_reached(position.sequence());
}

}  // namespace

bool poll_job(task& job) {
  if (job.state().has_finished()) return true;
  const fence position = job.position();
  if (!position || process::exiting() || !job.runtime().streams.poll(position)) return false;
  // Another thread is completing it at this moment.
  poll_until([&] { return job.state().has_finished(); });
  return true;
}

bool await_job(task& job, time_point deadline, std::source_location where) {
  const call_scope scope;
  const auto expedite = [&] { job.expedite(); };
  const auto block_until = [&](function_ref<bool> ready, function_ref<bool> poll_device) {
    return block({job.runtime(), wait::goal::job_end, &job, job.changed(), ready, deadline, where,
                  scope.uncancellable.was_enabled()},
                 {.poll_device = poll_device, .ask_for_wake = expedite});
  };
  const auto finished = [&] { return job.state().has_finished(); };
  const auto disposed = [&] { return !job.state().has(task::flag::has_callable); };
  try {
    if (scope.self.in_body()) throw failure(errc::unsupported, "a body must not wait");
    if (!poll_job(job) && !block_until(finished, [&] { return seems_over(job) && poll_job(job); }))
      return false;
    dispose(job);
    return disposed() || job.runner() == &scope.self || block_until(disposed, {});
  } catch (const failure& why) {
    throw why.in(concat("wait", at(where), " for ", describe(job))).to_error();
  }
}

bool cancel_job(task& job) {
  const no_cancellation uncancellable;
  if (!abort_task(job, errc::cancelled)) return false;
  // A dispatcher that has it in hand ends it after the driver call that it is in.
  const auto over = [&] { return job.state().has_finished() || process::exiting(); };
  if (!over()) {
    block({job.runtime(), wait::goal::handling, &job, job.changed(), over, never, job.facts().where, false},
          {.ask_for_wake = [&] { job.expedite(); }});
  }
  return true;
}

}  // namespace tasuki::detail
