#include "sync/wait_list.hpp"

namespace tasuki::detail {

bool waiter::leave_list() noexcept {
  wait_list* const list = list_.load();
  return list != nullptr && list->remove(*this);
}

// NOLINTNEXTLINE(bugprone-exception-escape): only if the heap fails
std::size_t wait_list::push(waiter& added, bool at_front) noexcept {
  intrusive_ptr_add_ref(&added);
  const lock_guard lock(guard_);
  waiters_.push(added, at_front);
  added.list_ = this;
  if (empty()) empty_ = false;
  return total_ != nullptr ? ++*total_ : 0;
}

bool wait_list::remove(waiter& unwanted) noexcept {
  waiter_ptr lists_own;
  const lock_guard lock(guard_);
  if (unwanted.list_.load() != this) return false;
  waiters_.erase(unwanted);
  unwanted.list_ = nullptr;
  note_removed(1);
  lists_own.reset(&unwanted, false);
  return true;
}

waiter_ptr wait_list::front() noexcept {
  if (empty()) return nullptr;
  const lock_guard lock(guard_);
  return waiters_.empty() ? nullptr : &waiters_.front();
}

waiter_ptr wait_list::front_of(group_id group) noexcept {
  if (empty()) return nullptr;
  const lock_guard lock(guard_);
  return waiters_.front_of(group);
}

waiter_ptr wait_list::pop_locked() noexcept {
  const lock_guard lock(guard_);
  if (waiters_.empty()) return nullptr;
  waiter_ptr first(&detach_front(), false);
  note_removed(1);
  return first;
}

waiter& wait_list::detach_front() noexcept {
  waiter& first = waiters_.pop_front();
  first.list_.store(nullptr, std::memory_order_release);  // pairs with the load in `leave_list`
  return first;
}

void wait_list::note_removed(std::size_t count) noexcept {
  if (waiters_.empty()) empty_ = true;
  if (total_ != nullptr) *total_ -= count;
}

}  // namespace tasuki::detail
