#pragma once

#include <boost/container/small_vector.hpp>
#include <boost/intrusive/list.hpp>
#include <cstddef>
#include <cstdint>

#include "sync/counted.hpp"
#include "sync/locks.hpp"
#include "sync/turns.hpp"

namespace tasuki::detail {

class retry_line;
class wait_list;

using list_hook =
    boost::intrusive::list_member_hook<boost::intrusive::link_mode<boost::intrusive::normal_link>>;

/// Whatever waits for a lower layer. It is on one list at most.
class waiter : public counted {
 public:
  /// What it waited for may have come. This is brief and runs no user's code, so any lock may be held.
  virtual void wake() noexcept = 0;

  /// False if it is on no list. The caller has a reference of its own, and keeps that list alive.
  bool leave_list() noexcept;

  [[nodiscard]] group_id group() const noexcept { return group_; }

 protected:
  /// While it is on no list.
  void set_group(group_id own) noexcept { group_ = own; }

 private:
  friend retry_line;
  friend wait_list;

  group_id group_ = no_group;
  list_hook hook_;
  atomic<wait_list*> list_{nullptr};  // written under that list's lock, and read outside it only as a hint
  std::uint32_t round_ = 0;           // of its last offer from a `retry_line`, under that line's lock
};

using waiter_ptr = boost::intrusive_ptr<waiter>;

/// Waiters that are collected under a lock, to be woken after it.
using wake_set = boost::container::small_vector<waiter_ptr, 4>;

inline void wake_all(const wake_set& waiters) noexcept {
  for (const waiter_ptr& each : waiters) each->wake();
}

/// Waiters, with a reference to each. Groups take turns, and each one's are in the order that they came.
/// Thread-safe.
class wait_list {
 public:
  wait_list() noexcept = default;
  wait_list(const wait_list&) = delete;
  wait_list& operator=(const wait_list&) = delete;
  ~wait_list() {
    while (pop_front()) {
    }
  }

  /// Has the list keep its length added to a count that several share. Call it before any other use.
  void count_in(atomic<std::size_t>& total) noexcept { total_ = &total; }

  [[nodiscard]] bool empty() const noexcept { return empty_.load(); }

  [[nodiscard]] bool contains(const waiter& asked) const noexcept { return asked.list_.load() == this; }

  /// Gives the new value of the shared count, if there is one.
  std::size_t push(waiter& added, bool at_front = false) noexcept;

  /// False if it is not on this list.
  bool remove(waiter& unwanted) noexcept;

  /// These three give null if there is none.
  waiter_ptr pop_front() noexcept { return empty() ? nullptr : pop_locked(); }
  [[nodiscard]] waiter_ptr front() noexcept;
  [[nodiscard]] waiter_ptr front_of(group_id group) noexcept;

  /// Moves up to `most` from the front to a container of pointers to their own type.
  template <class Pointers>
  void take(Pointers& into, std::size_t most = SIZE_MAX) {
    if (empty()) return;
    const lock_guard lock(guard_);
    std::size_t taken = 0;
    for (; taken != most && !waiters_.empty(); ++taken)
      into.emplace_back(static_cast<typename Pointers::value_type::element_type*>(&detach_front()), false);
    note_removed(taken);
  }

 private:
  waiter_ptr pop_locked() noexcept;
  waiter& detach_front() noexcept TASUKI_REQUIRES(guard_);
  void note_removed(std::size_t count) noexcept TASUKI_REQUIRES(guard_);

  spin_lock guard_;
  atomic<bool> empty_{true};
  turns<boost::intrusive::list<waiter, boost::intrusive::member_hook<waiter, list_hook, &waiter::hook_>,
                               boost::intrusive::constant_time_size<false>>>
      waiters_ TASUKI_GUARDED_BY(guard_);
  atomic<std::size_t>* total_ = nullptr;
};

}  // namespace tasuki::detail
