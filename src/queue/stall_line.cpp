#include "queue/stall_line.hpp"

#include <mutex>
#include <utility>

#include "queue/progress.hpp"

namespace tasuki::detail {

void stall_line::add(task& stalled, bool at_front) {
  const std::lock_guard lock(guard_);
  sweep_doomed(tasks_);
  tasks_.emplace(at_front ? tasks_.begin() : tasks_.end(), &stalled);
  empty_ = false;
}

void stall_line::resume_first() {
  if (empty()) return;
  task_ptr first;
  {
    const std::lock_guard lock(guard_);
    for (; !first && !tasks_.empty(); tasks_.pop_front()) {
      if (!tasks_.front()->control.is_doomed()) first = std::move(tasks_.front());
    }
    empty_ = tasks_.empty();
  }
  if (first) resume(*first);
}

void stall_line::clear() {
  const std::lock_guard lock(guard_);
  tasks_.clear();
  empty_ = true;
}

}  // namespace tasuki::detail
