#include "queue/shutdown.hpp"

#include <algorithm>

#include "queue/deadlock.hpp"
#include "queue/endings.hpp"
#include "queue/trace.hpp"
#include "queue/waiting.hpp"
#include "queue/workers.hpp"

namespace tasuki::detail {
namespace {

void close(engine& runtime) {
  runtime.admissions.close();
  wake_sleepers(&runtime);  // those that wait for room have not been accepted
  runtime.completer.hurry();
  runtime.timer.call_early();  // no more jobs will come to fill a batch
}

wait wait_for_all(engine& runtime, time_point deadline, std::source_location where, bool cancellable) {
  return {runtime,
          wait::goal::shutdown,
          nullptr,
          runtime.admissions.emptied,
          [&runtime] { return runtime.admissions.empty() || process::exiting(); },
          deadline,
          where,
          cancellable};
}

void drain_and_stop(engine& runtime) {
  const wait for_what = wait_for_all(runtime, never, std::source_location::current(), false);
  constexpr std::chrono::milliseconds first_period(1);
  constexpr std::chrono::milliseconds longest_period(100);
  // Calls that were admitted a moment ago may not be behind their lease yet, so one look is not enough.
  for (std::chrono::milliseconds period = first_period; !runtime.admissions.stop();
       period = std::min(2 * period, longest_period)) {
    if (process::exiting()) return;
    doom_all(tasks_behind_leases(runtime), errc::shut_down);
    deadlock_watch watch(this_thread(), for_what);
    if (period > first_period) watch.alert_others();  // those on other runtimes, behind this thread's leases
    for_what.signal.wait_until(clock::now() + period, std::ref(for_what.ready));
  }
  wait_for_workers(runtime);
  const process::activity busy;
  if (!busy) return;
  runtime.stop();
  trace::save();
}

}  // namespace

bool shut_down(engine& runtime, time_point deadline, std::source_location where) {
  const no_cancellation uncancellable;
  const thread_record& self = this_thread();
  if (self.in_body() || self.serving != nullptr) {
    throw failure(errc::unsupported, "a body, host job or callback cannot wait for the end of all of them");
  }
  const wait for_what = wait_for_all(runtime, deadline, where, uncancellable.was_enabled());
  deadlock_watch(self, for_what).check();  // before closing, so that a refusal leaves the runtime open
  close(runtime);
  const bool drained = waiter(for_what).sleep();
  if (!drained) runtime.doom_queued_jobs(errc::cancelled, blocked_calls(runtime));
  runtime.unseen.print_left_out();
  trace::save();
  return drained;
}

// NOLINTNEXTLINE(bugprone-exception-escape): only if the system has no heap or thread left
void close_for_good(std::shared_ptr<engine> runtime) noexcept {
  if (process::forked() || process::exiting()) return;
  const no_cancellation uncancellable;
  close(*runtime);
  const thread_record& self = this_thread();
  if (self.in_body() || self.serving != nullptr) {
    // This thread may be the very thing that the runtime would wait for.
    service_thread("tasuki-close", [runtime = std::move(runtime)] { drain_and_stop(*runtime); }).detach();
  } else {
    drain_and_stop(*runtime);
  }
}

}  // namespace tasuki::detail
