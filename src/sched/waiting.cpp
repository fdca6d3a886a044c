#include "sched/waiting.hpp"

#include <unistd.h>

#include <algorithm>
#include <tasuki/detail/bindings.hpp>
#include <utility>

#include "base/scope_exit.hpp"
#include "sync/polling.hpp"

namespace tasuki::detail {
namespace {

constexpr std::chrono::milliseconds first_recheck(2);
constexpr std::chrono::milliseconds longest_recheck(200);
constexpr std::chrono::milliseconds interrupt_period(50);

struct process_waits {
  atomic<unsigned> device_pollers{0};
  alignas(cache_line) atomic<std::uint64_t> alerts{0};
  atomic<bool (*)()> is_interrupted{nullptr};
};

void set_asleep(thread_record& self, const wait* in) {
  const lock_guard lock(self.guard);
  self.asleep_in = in;
}

bool poll_device(function_ref<bool> poll, time_point end, unsigned cores) {
  auto& all = immortal<process_waits>();
  const scope_exit uncount([&] { --all.device_pollers; });
  return all.device_pollers++ < cores && spin_until(end, poll);
}

/// As `signal.wait_until`, but the main thread also looks for an interrupt.
void sleep_until(const wait& in, time_point until, function_ref<bool> woken) {
  thread_record& self = this_thread();
  const auto is_interrupted = immortal<process_waits>().is_interrupted.load();
  const bool asks = is_interrupted != nullptr && in.cancellable && self.tid == getpid();
  for (;;) {
    const time_point end = asks ? std::min(until, clock::now() + interrupt_period) : until;
    const bool was_cancelled =
        std::exchange(self.cancelled, true);  // stays so only if the sleep does not return
    in.signal.wait_until(end, woken, in.cancellable);
    self.cancelled = was_cancelled;
    if (!asks || woken()) return;
    self.checks_for_interrupt = true;
    const bool interrupted = is_interrupted();
    self.checks_for_interrupt = false;
    if (interrupted) throw failure(errc::cancelled, "the wait was interrupted");
    if (end == until) return;
  }
}

bool sleep_in(const wait& in) {
  thread_record& self = this_thread();
  const atomic<std::uint64_t>& alerts = immortal<process_waits>().alerts;
  const bool may_deadlock = self.holds_something() && in.what != wait::goal::handling;
  // A shutdown has asked before it closed the runtime, and a destructor cannot be refused.
  if (in.what != wait::goal::handling && in.what != wait::goal::shutdown) refuse_within_a_wait();
  const scope_exit awake([&] {
    if (may_deadlock) in.runtime.end_deadlock_watch();
    set_asleep(self, nullptr);
  });
  for (duration period = first_recheck;; period = std::min<duration>(2 * period, longest_recheck)) {
    const std::uint64_t alerts_seen = alerts.load();
    const bool look_again = may_deadlock && !process::exiting() && in.runtime.check_for_deadlock(in);
    set_asleep(self, &in);  // only now, so that a thread which shows as blocked has been through the check
    const time_point until = look_again ? std::min(in.deadline, clock::now() + period) : in.deadline;
    const auto woken = [&] { return in.ready() || process::exiting() || alerts.load() != alerts_seen; };
    sleep_until(in, until, woken);
    const bool exiting = process::exiting();  // first, since `ready` may count that too
    if (in.ready()) return true;
    if (exiting) process::refuse_for_exit();
    if (clock::now() >= in.deadline) return false;
  }
}

}  // namespace

bool block(const wait& in, const wait_approach& approach) {
  scheduler& runtime = in.runtime;
  const time_point began = clock::now();
  const scope_exit account([&] {
    runtime.counts.host_waits.add();
    runtime.counts.nanoseconds_blocked.add(static_cast<std::uint64_t>((clock::now() - began).count()));
    runtime.observers.tell(&observer::thread_waited, in, began);
  });
  const time_point end_of_spin = std::min(in.deadline, began + runtime.settings.spin);
  if (approach.poll_device && poll_device(approach.poll_device, end_of_spin, runtime.cores)) return true;
  if (approach.ask_for_wake) approach.ask_for_wake();
  if (approach.is_imminent ? spin_until(end_of_spin, in.ready) : in.ready()) return true;
  const bool in_time = in.deadline > began && sleep_in(in);
  runtime.streams.wakes.help();
  return in_time;
}

void refuse_within_a_wait() {
  if (this_thread().checks_for_interrupt)
    throw failure(errc::unsupported, "a signal handler that has interrupted a wait cannot wait in turn");
}

void interrupt_waits_by(bool (*is_interrupted)()) noexcept {
  immortal<process_waits>().is_interrupted = is_interrupted;
}

void for_each_sleeper(const scheduler* runtime,
                      const std::function<void(const thread_record&, const wait&)>& visit) {
  for (const thread_ptr& each : all_threads().all()) {
    const lock_guard lock(each->guard);
    const wait* const in = each->asleep_in;
    if (in != nullptr && (runtime == nullptr || &in->runtime == runtime)) visit(*each, *in);
  }
}

std::vector<task_ptr> blocked_calls(const scheduler& runtime) {
  std::vector<task_ptr> found;
  for_each_sleeper(&runtime, [&](const thread_record&, const wait& in) {
    if (in.what == wait::goal::turn) found.emplace_back(in.subject);
  });
  return found;
}

void wake_sleepers(const scheduler* runtime) {
  for_each_sleeper(runtime, [](const thread_record&, const wait& in) { in.signal.notify_all(); });
}

void alert_sleepers() {
  ++immortal<process_waits>().alerts;
  wake_sleepers(nullptr);
}

}  // namespace tasuki::detail
