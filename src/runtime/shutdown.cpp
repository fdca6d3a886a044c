#include "runtime/shutdown.hpp"

#include <algorithm>

#include "base/scope_exit.hpp"
#include "inspect/deadlock.hpp"
#include "inspect/trace.hpp"
#include "sched/endings.hpp"
#include "sched/waiting.hpp"

namespace tasuki::detail {
namespace {

void close(engine& runtime) {
  runtime.gate.close();
  wake_sleepers(&runtime);  // those that wait for room have not been accepted
  runtime.streams.poller.hurry();
  runtime.chores.hurry();  // no more jobs will come to fill a batch
}

/// A wait's condition, which must outlive the wait.
struct is_drained {
  bool operator()() const noexcept { return runtime.gate.empty() || process::exiting(); }

  engine& runtime;
};

wait wait_for_all(const is_drained& condition, time_point deadline, std::source_location where,
                  bool cancellable) {
  engine& runtime = condition.runtime;
  return {runtime, wait::goal::shutdown, nullptr, runtime.gate.emptied, condition, deadline,
          where,   cancellable};
}

void drain_and_stop(engine& runtime) {
  const is_drained condition{runtime};
  const wait for_all = wait_for_all(condition, never, std::source_location::current(), false);
  constexpr std::chrono::milliseconds first_period(1);
  constexpr std::chrono::milliseconds longest_period(100);
  // Calls that were admitted a moment ago may not be behind their lease yet, so one look is not enough.
  for (std::chrono::milliseconds period = first_period; !runtime.gate.stop();
       period = std::min(2 * period, longest_period)) {
    if (process::exiting()) return;
    abort_all(deadlock::tasks_behind_leases(runtime), errc::shut_down);
    const scope_exit unlist([] { deadlock::end_watch(); });
    const auto alert = [&] {
      if (period > first_period) deadlock::alert_others(for_all);  // those on other runtimes, behind our leases
    };
    wait for_a_while = for_all;
    for_a_while.deadline = clock::now() + period;  // so it is never refused
    block(for_a_while, {.ask_for_wake = alert});
  }
  runtime.host_work.await_release();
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
  refuse_within_a_wait();
  const is_drained condition{runtime};
  const wait for_all = wait_for_all(condition, deadline, where, uncancellable.was_enabled());
  if (self.holds_something()) {
    const scope_exit unlist([] { deadlock::end_watch(); });
    deadlock::check(for_all);  // before closing, so that a refusal leaves the runtime open
  }
  close(runtime);
  const bool drained = block(for_all);
  if (!drained) abort_queued_jobs(runtime, errc::cancelled, blocked_calls(runtime));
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
