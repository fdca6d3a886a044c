#include "sync/locks.hpp"

#include <algorithm>

#include "sync/polling.hpp"

namespace tasuki::detail {
namespace {

constexpr int brief_spin = 200;

}  // namespace

void spin_lock::lock_contended() noexcept {
  const auto take = [this] { return !held_.load() && !held_.exchange(true); };
  // A yield can take longer than the holder does. Each look takes a cache line from it, so they grow rarer.
  constexpr int most_between_looks = 16;
  for (int spun = 0, pauses = 2; spun < brief_spin;
       spun += pauses, pauses = std::min(2 * pauses, most_between_looks)) {
    for (int i = 0; i != pauses; ++i) relax_cpu();
    if (take()) return;
  }
  poll_until(take);
}

void mutex::lock_contended() noexcept {
  for (int i = 0; i != brief_spin; ++i) {
    if (state_.load() == free && take_if_free()) return;
    relax_cpu();
  }
  while (state_.exchange(contended) != free) futex_wait(state_, contended, never);
}

}  // namespace tasuki::detail
