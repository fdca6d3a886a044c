#include "sched/tenant.hpp"

#include <algorithm>

namespace tasuki::detail {
namespace {

struct group_ids {
  atomic<group_id> last{no_group};
};

}  // namespace

tenant::tenant(std::uint64_t of_runtime, const group_options& checked)
    : id(++immortal<group_ids>().last),
      runtime_number(of_runtime),
      name(checked.name),
      pending(checked.max_pending),
      in_flight(checked.max_in_flight) {}

void tenant::count_job(errc outcome) noexcept {
  if (outcome == errc{}) {
    ++succeeded_;
  } else if (outcome == errc::cancelled) {
    ++cancelled_;
  } else {
    ++(outcome == errc::timed_out ? timed_out_ : failed_);
  }
}

[[gnu::noinline]] void tenant::note_wait(time_point since) noexcept {
  last_waits_[waits_++ % last_waits_.size()] = std::chrono::nanoseconds(clock::now() - since).count();
}

group_statistics tenant::statistics() const {
  std::vector<std::int64_t> waits(std::min<std::size_t>(waits_.load(), last_waits_.size()));
  for (std::size_t i = 0; i != waits.size(); ++i) waits[i] = last_waits_[i].load();
  const auto percentile = [&](std::size_t percent) {
    if (waits.empty()) return std::chrono::nanoseconds(0);
    const auto nth = waits.begin() + static_cast<std::ptrdiff_t>(((waits.size() * percent) - 1) / 100);
    std::ranges::nth_element(waits, nth);
    return std::chrono::nanoseconds(*nth);
  };
  return {.jobs_succeeded = succeeded_.load(),
          .jobs_failed = failed_.load(),
          .jobs_cancelled = cancelled_.load(),
          .jobs_timed_out = timed_out_.load(),
          .calls_overloaded = overloads_.load(),
          .calls_timed_out = late_calls_.load(),
          .pending = pending.used(),
          .in_flight = in_flight.used(),
          .wait_median = percentile(50),
          .wait_p99 = percentile(99)};
}

void tenant::add_stalled(waiter& holder) {
  const lock_guard lock(guard_);
  stalled_.insert(&holder);
}

void tenant::remove_stalled(waiter& holder) {
  const lock_guard lock(guard_);
  stalled_.erase(&holder);
}

std::vector<waiter_ptr> tenant::stalled() {
  const lock_guard lock(guard_);
  return {stalled_.begin(), stalled_.end()};
}

}  // namespace tasuki::detail
