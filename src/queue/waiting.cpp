#include "queue/waiting.hpp"

#include <algorithm>
#include <mutex>

#include "base/scope_exit.hpp"
#include "queue/deadlock.hpp"
#include "queue/engine.hpp"
#include "queue/trace.hpp"

namespace tasuki::detail {
namespace {

constexpr std::chrono::milliseconds first_recheck(2);
constexpr std::chrono::milliseconds longest_recheck(200);

std::atomic<unsigned> device_spinners{0};

void set_asleep(thread_record& self, const wait* in) {
  const std::lock_guard lock(self.guard);
  self.asleep_in = in;
}

}  // namespace

waiter::waiter(const wait& for_what) noexcept : wait_(for_what), started_(clock::now()) {}

waiter::~waiter() {
  const time_point now = clock::now();
  wait_.runtime.counts.host_waits.add();
  wait_.runtime.counts.nanoseconds_blocked.add(static_cast<std::uint64_t>((now - started_).count()));
  if (trace::enabled()) trace::blocked(wait_, started_, now);
}

time_point waiter::end_of_spin() const noexcept {
  return std::min(wait_.deadline, started_ + wait_.runtime.settings.spin);
}

bool waiter::spin() { return spin_until(end_of_spin(), std::ref(wait_.ready)); }

bool waiter::spin_on_device(const std::function<bool()>& poll) {
  static const unsigned cores = process::cores();
  const scope_exit uncount([] { --device_spinners; });
  return device_spinners++ < cores && spin_until(end_of_spin(), std::ref(poll));
}

bool waiter::sleep() {
  if (wait_.ready()) return true;
  if (wait_.deadline <= started_) return false;

  thread_record& self = this_thread();
  const scope_exit awake([&] { set_asleep(self, nullptr); });
  deadlock_watch watch(self, wait_);
  for (clock::duration period = first_recheck;;
       period = std::min<clock::duration>(2 * period, longest_recheck)) {
    const std::uint64_t alerts = deadlock_watch::alerts();
    const bool look_again = !process::exiting() && watch.check();
    set_asleep(self, &wait_);  // only now, so that a thread which shows as blocked has been through the check
    const time_point until = look_again ? std::min(wait_.deadline, clock::now() + period) : wait_.deadline;
    const auto woken = [&] {
      return wait_.ready() || process::exiting() || deadlock_watch::alerts() != alerts;
    };
    const bool was_cancelled =
        std::exchange(self.cancelled, true);  // stays so only if the sleep does not return
    wait_.signal.wait_until(until, woken, wait_.cancellable);
    self.cancelled = was_cancelled;
    if (wait_.ready()) return true;
    if (process::exiting()) process::refuse_for_exit();
    if (clock::now() >= wait_.deadline) return false;
  }
}

void for_each_sleeper(const engine* runtime,
                      const std::function<void(const thread_record&, const wait&)>& visit) {
  for (const thread_ptr& each : all_threads().all()) {
    const std::lock_guard lock(each->guard);
    const wait* const in = each->asleep_in;
    if (in != nullptr && (runtime == nullptr || &in->runtime == runtime)) visit(*each, *in);
  }
}

std::vector<task_ptr> blocked_calls(const engine& runtime) {
  std::vector<task_ptr> found;
  for_each_sleeper(&runtime, [&](const thread_record&, const wait& in) {
    if (in.what == wait::goal::turn) found.emplace_back(in.subject);
  });
  return found;
}

void wake_sleepers(const engine* runtime) {
  for_each_sleeper(runtime, [](const thread_record&, const wait& in) { in.signal.ring_all(); });
}

}  // namespace tasuki::detail
