#pragma once

#include <deque>
#include <mutex>
#include <span>

#include "queue/task.hpp"

namespace tasuki::detail {

/// Wakes the many threads that one batch's end lets go on. A wake-up costs the waker microseconds, so each
/// thread that is woken wakes two more. They only help: the first goes on until none is left. Thread-safe.
class wake_line {
 public:
  /// Rings the bells of these tasks, whose conditions already hold.
  void wake(std::span<const task_ptr> sleepers) {
    {
      const std::lock_guard lock(guard_);
      tasks_.insert(tasks_.end(), sleepers.begin(), sleepers.end());
      empty_ = tasks_.empty();
    }
    while (wake_next()) {
    }
  }

  /// For a thread that has just been woken.
  void help() {
    if (wake_next()) wake_next();
  }

 private:
  bool wake_next() {
    if (empty_.load()) return false;
    std::unique_lock lock(guard_);
    if (tasks_.empty()) return false;
    const task_ptr next = std::move(tasks_.front());
    tasks_.pop_front();
    empty_ = tasks_.empty();
    lock.unlock();
    next->changed.ring_all();
    return true;
  }

  mutex guard_;
  std::deque<task_ptr> tasks_;
  std::atomic<bool> empty_{true};
};

}  // namespace tasuki::detail
