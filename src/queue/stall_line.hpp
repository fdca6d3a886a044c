#pragma once

#include <atomic>
#include <deque>

#include "queue/task.hpp"

namespace tasuki::detail {

/// Tasks that wait for a lane, in the order that they came. One is resumed at a time, and resumes the next when
/// it has its lane, so a lane that comes free never wakes a crowd. Thread-safe.
class stall_line {
 public:
  [[nodiscard]] bool empty() const noexcept { return empty_.load(); }

  /// A task that was resumed from this line and found no lane keeps its place at the front.
  void add(task& stalled, bool at_front);
  void resume_first();
  void clear();

 private:
  mutex guard_;
  std::deque<task_ptr> tasks_;
  std::atomic<bool> empty_{true};
};

}  // namespace tasuki::detail
