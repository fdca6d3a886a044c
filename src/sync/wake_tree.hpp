#pragma once

#include <deque>

#include "sync/wait_list.hpp"

namespace tasuki::detail {

/// Wakes the many threads that one event lets go on. A wake-up costs the waker microseconds, so each thread
/// that is woken wakes two more. They only help: the first goes on until none is left. Thread-safe.
class wake_tree {
 public:
  void wake(const wake_set& waiters);

  /// For a thread that has just been woken.
  void help() {
    if (wake_next()) wake_next();
  }

 private:
  bool wake_next();

  mutex guard_;
  std::deque<waiter_ptr> left_ TASUKI_GUARDED_BY(guard_);
  atomic<bool> empty_{true};
};

}  // namespace tasuki::detail
