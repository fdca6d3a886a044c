#include "sync/locks.hpp"

#include "sync/polling.hpp"

namespace tasuki::detail {

void spin_lock::lock_contended() noexcept {
  poll_until([this] { return !held_.load() && !held_.exchange(true); });
}

void mutex::lock_contended() noexcept {
  constexpr int spins = 200;
  for (int i = 0; i != spins; ++i) {
    if (state_.load() == free && take_if_free()) return;
    relax_cpu();
  }
  while (state_.exchange(contended) != free) futex_wait(state_, contended, never);
}

}  // namespace tasuki::detail
