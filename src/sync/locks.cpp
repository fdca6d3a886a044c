#include "sync/locks.hpp"

#include "sync/polling.hpp"

namespace tasuki::detail {
namespace {

constexpr int brief_spin = 200;

}  // namespace

void spin_lock::lock_contended() noexcept {
  const auto take = [this] { return !held_.load() && !held_.exchange(true); };
  for (int i = 0; i != brief_spin; ++i) {  // a yield can take longer than the holder does
    if (take()) return;
    relax_cpu();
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
