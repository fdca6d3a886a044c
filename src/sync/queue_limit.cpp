#include "sync/queue_limit.hpp"

namespace tasuki::detail {

bool queue_limit::take_if_free() noexcept {
  std::size_t seen = used_.load();
  while (seen < capacity_ && !used_.compare_exchange_weak(seen, seen + 1)) {
  }
  return seen < capacity_;
}

bool queue_limit::try_take() {
  serve();
  return !has_waiters() && take_if_free();
}

void queue_limit::join(waiter& waiting) {
  waiters_.push(waiting);
  serve();
}

void queue_limit::leave(waiter& waiting) {
  if (const lock_guard lock(serving_); !waiters_.remove(waiting)) give_back();
  serve();
}

void queue_limit::serve() {
  if (!has_waiters() || used_.load() >= capacity_) return;
  wake_set served;
  {
    const lock_guard lock(serving_);
    while (has_waiters() && take_if_free()) waiters_.take(served, 1);
  }
  wake_all(served);
}

}  // namespace tasuki::detail
