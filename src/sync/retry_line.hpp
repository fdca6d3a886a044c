#pragma once

#include <cstdint>

#include "sync/wait_list.hpp"

namespace tasuki::detail {

/// A line for something that is offered to a waiter but not kept for it, so that a slow waiter holds up nobody.
/// Thread-safe.
///
/// Several offers can be out at once, as when the dispatchers are behind. Queued work then tries one after
/// another, and a later one could take what comes free just after an earlier one has found nothing. So when
/// queued work finds nothing, the offers that are still out lapse, and queued work that has one comes back
/// without trying. A thread always tries, or the quicker dispatchers would starve it.
class retry_line {
 public:
  [[nodiscard]] bool empty() const noexcept { return waiters_.empty(); }

  void join(waiter& added) noexcept { waiters_.push(added); }

  /// For one whose offer came to nothing. It keeps its turn.
  void come_back(waiter& woken, bool is_queued) noexcept {
    const lock_guard lock(guard_);
    if (is_queued && woken.round_ == round_) ++round_;
    waiters_.push(woken, true);
  }

  [[nodiscard]] bool has_lapsed(const waiter& woken) noexcept {
    const lock_guard lock(guard_);
    return woken.round_ != round_;
  }

  void offer_to_first() noexcept {
    if (empty()) return;
    waiter_ptr first;
    const lock_guard lock(guard_);  // over the wake too, so that they are woken in their order
    first = waiters_.pop_front();
    if (!first) return;
    first->round_ = round_;
    first->wake();
  }

 private:
  mutex guard_;
  std::uint32_t round_ TASUKI_GUARDED_BY(guard_) = 0;
  wait_list waiters_;
};

}  // namespace tasuki::detail
