#include "sync/wake_tree.hpp"

namespace tasuki::detail {

void wake_tree::wake(const wake_set& waiters) {
  if (waiters.size() <= 2) return wake_all(waiters);
  {
    const lock_guard lock(guard_);
    left_.insert(left_.end(), waiters.begin(), waiters.end());
    empty_ = false;
  }
  while (wake_next()) {
  }
}

bool wake_tree::wake_next() {
  if (empty_.load()) return false;
  waiter_ptr next;
  {
    const lock_guard lock(guard_);
    if (left_.empty()) return false;
    next = std::move(left_.front());
    left_.pop_front();
    empty_ = left_.empty();
  }
  next->wake();
  return true;
}

}  // namespace tasuki::detail
