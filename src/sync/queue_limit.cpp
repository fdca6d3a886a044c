#include "sync/queue_limit.hpp"

namespace tasuki::detail {

bool queue_limit::take(group_id taker, bool may_fill) {
  if (taker != no_group && !has_had_groups_.load()) has_had_groups_ = true;
  std::size_t seen = used_.load();
  do {
    const bool has_a_place = taker == no_group ? seen != grouped_ : by_group_.contains(taker);
    if (has_a_place && (!may_fill || seen >= capacity_)) return false;
  } while (!used_.compare_exchange_weak(seen, seen + 1));
  if (taker == no_group) return true;
  ++by_group_[taker];
  ++grouped_;
  return true;
}

bool queue_limit::try_take(group_id taker) {
  serve();
  if (taker == no_group && !has_waiters()) {
    for (std::size_t seen = used_.load(); seen < capacity_;) {
      if (used_.compare_exchange_weak(seen, seen + 1)) return true;
    }
  }
  const lock_guard lock(serving_);
  return !waiters_.front_of(taker) && take(taker, !has_waiters());
}

void queue_limit::admit_if_placeless(group_id waiting) {
  const waiter_ptr first = waiters_.front_of(waiting);
  if (!first || !take(waiting, false)) return;
  waiters_.remove(*first);
  first->wake();
}

void queue_limit::join(waiter& waiting) {
  {
    const lock_guard lock(serving_);
    waiters_.push(waiting);
    admit_if_placeless(waiting.group());
  }
  serve();
}

void queue_limit::leave(waiter& waiting) {
  if (const lock_guard lock(serving_); !waiters_.remove(waiting)) give_back_locked(waiting.group());
  serve();
}

void queue_limit::give_back_locked(group_id holder) {
  --used_;
  if (holder == no_group) return;
  --grouped_;
  if (--by_group_.at(holder) != 0) return;
  by_group_.erase(holder);
  admit_if_placeless(holder);
}

void queue_limit::give_back(group_id holder) {
  if (holder == no_group) return static_cast<void>(--used_);
  const lock_guard lock(serving_);
  give_back_locked(holder);
}

void queue_limit::serve() {
  if (!has_waiters() || (used_.load() >= capacity_ && !has_had_groups_.load())) return;
  wake_set served;
  {
    const lock_guard lock(serving_);
    while (has_waiters() && take(waiters_.front()->group(), true)) waiters_.take(served, 1);
    admit_if_placeless(no_group);
  }
  wake_all(served);
}

}  // namespace tasuki::detail
