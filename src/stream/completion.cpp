#include "stream/completion.hpp"

#include <algorithm>
#include <utility>

namespace tasuki::detail {
namespace {

using std::chrono::microseconds;

constexpr microseconds shortest_nap(20);
constexpr microseconds quick_nap(100);  // a nap up to this long is not worth interrupting
constexpr microseconds lazy_nap(1000);

/// A wait is noticed to have ended within this fraction of its length, up to the longest nap. Each wake-up
/// costs tens of microseconds of CPU time in a virtual machine.
constexpr int naps_per_wait = 4;
constexpr microseconds longest_nap(4000);

/// While new work keeps coming, saving wake-ups matters less than the time that a long job's waiter loses.
constexpr int naps_per_busy_wait = 100;

duration nap_after(duration waited, bool is_busy) {
  const duration nap = std::max<duration>(waited / naps_per_wait, shortest_nap);
  return is_busy ? std::min(nap, std::max<duration>(waited / naps_per_busy_wait, quick_nap)) : nap;
}

/// Quiet lazy rounds before it sleeps for good. Lingering spares a closed loop a wake-up per request.
constexpr int rounds_to_linger = 4;

/// A stream that keeps getting work is polled only if nothing has been retired for this many rounds. Whoever
/// fills it retires its jobs more cheaply, and a query from here contends with that thread's launches inside
/// the driver.
constexpr std::uint64_t rounds_per_busy_poll = 8;

}  // namespace

void completion::start() {
  thread_ = service_thread("tasuki-complete", [this] { run(); });
}

void completion::stop() {
  stopped_ = true;
  requests_.changed_.notify_one();
  thread_.join();
}

void completion::probe_device() {
  constexpr std::chrono::milliseconds patience(250);
  if (health_.lost() || process::exiting()) return;
  const std::uint64_t number = ++probes_asked_;
  requests_.demand();
  probed_.wait_until(clock::now() + patience, [&] { return probes_answered_.load() >= number; });
}

void completion::answer_probes() {
  const std::uint64_t asked = probes_asked_.load();
  if (asked == probes_answered_.load()) return;
  try {
    device_.probe();
  } catch (const failure& why) {
    health_.declare_if_fatal(why);
  }
  probes_answered_ = asked;
  probed_.notify_all();
}

/// True if any stream has had new work since the last round.
bool completion::poll_lazily() {
  const bool all = listener_.need_for_ends() != urgency::none;
  bool any_in_use = false;
  seen_.resize(streams_.size());
  for (const auto& each : streams_) {
    last_look& seen = seen_[each->index()];
    const std::uint64_t recorded = each->recorded();
    const std::uint64_t retired = each->retired();
    const bool in_use = std::exchange(seen.recorded, recorded) != recorded;
    seen.rounds_unretired = std::exchange(seen.retired, retired) == retired ? seen.rounds_unretired + 1 : 0;
    if ((all || !in_use || seen.rounds_unretired >= rounds_per_busy_poll) && !each->idle()) each->poll();
    any_in_use = any_in_use || in_use;
  }
  return any_in_use;
}

/// True if something is still wanted.
bool completion::poll_wanted() {
  bool wanted = false;
  for (const auto& each : streams_) {
    if (!each->is_wanted()) continue;
    each->poll();
    wanted = wanted || each->is_wanted();
  }
  return wanted;
}

bool completion::has_work() {
  // In this order: work is published before its stream is given back.
  return std::ranges::any_of(streams_, [](const auto& each) { return each->taken() || !each->idle(); });
}

/// True if somebody still waits.
bool completion::look() {
  hurried_ = requests_.wants_all_.exchange(false) || hurried_;
  const bool lazy_round = clock::now() >= next_round_;
  if (hurried_) streams_.poll_all();
  if (lazy_round) {
    is_busy_ = poll_lazily();
    quiet_rounds_ = is_busy_ || hurried_ ? 0 : quiet_rounds_ + 1;
    next_round_ = clock::now() + std::clamp(lazy_nap * quiet_rounds_ / naps_per_wait, lazy_nap, longest_nap);
  }
  if (hurried_ || lazy_round) {
    // The offer also covers a stream whose owner has ended, and a task that was woken and then aborted.
    const bool stalled = streams_.offer_all();
    hurried_ = stalled || (listener_.need_for_ends() == urgency::at_once && has_work());
  }
  const bool wanted = poll_wanted() || hurried_;
  answer_probes();
  if (health_.lost() && !std::exchange(dealt_with_loss_, true)) listener_.deal_with_loss();
  return wanted;
}

void completion::rest(bool wanted, std::uint64_t demands_seen) {
  using enum poll_requests::pace;
  const time_point now = clock::now();
  const duration nap = nap_after(now - requests_.last_demand_.load(), is_busy_);
  const time_point until = wanted || nap <= shortest_nap ? std::min(now + nap, next_round_) : next_round_;
  const auto called = [&] { return stopped_.load() || requests_.demands_.load() != demands_seen; };
  if (quiet_rounds_ >= rounds_to_linger && !wanted && !has_work()) {
    requests_.pace_ = asleep;
    requests_.changed_.wait_until(never, [&] { return called() || has_work(); });
    quiet_rounds_ = 0;
  } else if (until - now > quick_nap) {
    requests_.pace_ = lazy;
    requests_.changed_.wait_until(until, called);
  } else {
    requests_.changed_.wait_until(until, [&] { return stopped_.load(); });
  }
  requests_.pace_ = quick;
}

void completion::run() {
  process::sharpen_timers();
  while (!stopped_.load()) {
    const std::uint64_t demands_seen = requests_.demands_.load();
    bool wanted = false;
    if (const process::activity busy; busy) {
      wanted = look();
    } else {
      return;
    }
    rest(wanted, demands_seen);
  }
}

}  // namespace tasuki::detail
