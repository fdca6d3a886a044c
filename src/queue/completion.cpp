#include "queue/completion.hpp"

#include <sys/prctl.h>

#include <algorithm>

#include "queue/engine.hpp"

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

/// Quiet lazy rounds before it sleeps for good. Lingering spares a closed loop a wake-up per request.
constexpr int rounds_to_linger = 4;

/// A lane that keeps getting work is polled only if nothing has been retired for this many rounds. Whoever
/// fills it retires its jobs more cheaply, and a query from here contends with that thread's launches inside
/// the driver.
constexpr std::uint64_t rounds_per_busy_poll = 8;

/// A queue with this many places frees enough of them in each lazy round to keep any producer busy.
constexpr std::size_t roomy_queue = 4096;

bool is_cramped(const room& queue) { return queue.capacity() < roomy_queue; }

}  // namespace

void completion::start() {
  thread_ = service_thread("tasuki-complete", [this] { run(); });
}

void completion::stop() {
  stopped_ = true;
  changed_.ring_one();
  thread_.join();
}

void completion::want(mark position) noexcept {
  raise_to(engine_.lanes.of(position).wanted, position.sequence());
  demand();
}

void completion::hurry() noexcept {
  wants_all_ = true;
  demand();
}

void completion::hurry_for_room() noexcept {
  if (is_cramped(engine_.queue_room)) hurry();
}

void completion::probe_device() {
  constexpr std::chrono::milliseconds patience(250);
  if (engine_.fault.lost() || process::exiting()) return;
  const std::uint64_t number = ++probes_asked_;
  demand();
  probed_.wait_until(clock::now() + patience, [&] { return probes_answered_.load() >= number; });
}

void completion::answer_probes() {
  const std::uint64_t asked = probes_asked_.load();
  if (asked == probes_answered_.load()) return;
  try {
    engine_.device->probe();
  } catch (const failure& why) {
    engine_.fault.declare_if_fatal(why);
  }
  probes_answered_ = asked;
  probed_.ring_all();
}

void completion::demand() noexcept {
  last_demand_ = clock::now();
  if (pace_.load() != pace::quick) changed_.ring_one();
}

/// True if any lane has had new work since the last round.
bool completion::poll_lazily() {
  const bool all = engine_.queue_room.has_line();
  bool any_in_use = false;
  seen_.resize(engine_.lanes.size());
  for (const auto& each : engine_.lanes) {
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
  for (const auto& each : engine_.lanes) {
    if (each->wanted.load() <= each->retired()) continue;
    each->poll();
    wanted = wanted || each->wanted.load() > each->retired();
  }
  return wanted;
}

bool completion::has_work() {
  // In this order: work is published before its lane is given back.
  return std::ranges::any_of(engine_.lanes, [](const auto& each) { return each->taken() || !each->idle(); });
}

void completion::run() {
  prctl(PR_SET_TIMERSLACK, 1000UL);  // nanoseconds; the default would triple the shortest nap
  time_point next_round{};
  bool hurried = false;
  int quiet_rounds = 0;
  while (!stopped_.load()) {
    const time_point demanded = last_demand_.load();
    bool wanted = false;
    {
      const process::activity busy;
      if (!busy) return;
      hurried = wants_all_.exchange(false) || hurried;
      const bool lazy_round = clock::now() >= next_round;
      if (hurried) engine_.lanes.poll_all();
      if (lazy_round) {
        quiet_rounds = poll_lazily() || hurried ? 0 : quiet_rounds + 1;
        next_round = clock::now() + std::clamp(lazy_nap * quiet_rounds / naps_per_wait, lazy_nap, longest_nap);
      }
      if (hurried || lazy_round) {
        // The offer also covers a lane whose owner has ended, and a resumed task that was doomed on its way.
        const bool stalled = engine_.lanes.offer_all();
        const bool wants_room = engine_.queue_room.has_line() && is_cramped(engine_.queue_room);
        hurried = stalled || ((wants_room || !engine_.memory_waits.empty()) && has_work());
      }
      wanted = poll_wanted() || hurried;
      answer_probes();
      engine_.fault.deal_with_loss();
    }

    const time_point now = clock::now();
    const clock::duration nap = std::max<clock::duration>((now - demanded) / naps_per_wait, shortest_nap);
    const time_point until = wanted || nap <= shortest_nap ? std::min(now + nap, next_round) : next_round;
    const auto called = [&] { return stopped_.load() || last_demand_.load() != demanded; };
    if (quiet_rounds >= rounds_to_linger && !wanted && !has_work()) {
      pace_ = pace::asleep;
      changed_.wait_until(never, [&] { return called() || has_work(); });
      quiet_rounds = 0;
    } else if (until - now > quick_nap) {
      pace_ = pace::lazy;
      changed_.wait_until(until, called);
    } else {
      changed_.wait_until(until, [&] { return stopped_.load(); });
    }
    pace_ = pace::quick;
  }
}

}  // namespace tasuki::detail
