#include "queue/room.hpp"

#include <mutex>

namespace tasuki::detail {

bool room::take_if_free() noexcept {
  std::size_t seen = used_.load();
  while (seen < capacity_ && !used_.compare_exchange_weak(seen, seen + 1)) {
  }
  return seen < capacity_;
}

bool room::try_take() {
  serve();
  return !has_line() && take_if_free();
}

void room::join_line(task& waiting) {
  {
    const std::lock_guard lock(guard_);
    line_.emplace_back(&waiting);
    has_line_ = true;
  }
  serve();
}

void room::leave_line(task& waiting) {
  {
    const std::lock_guard lock(guard_);
    if (line_.remove(task_ptr(&waiting)) == 0) give_back();
    has_line_ = !line_.empty();
  }
  serve();
}

void room::serve() {
  if (!has_line() || used_.load() >= capacity_) return;
  std::list<task_ptr> served;
  {
    const std::lock_guard lock(guard_);
    while (!line_.empty() && take_if_free()) {
      line_.front()->resumed = true;
      served.splice(served.end(), line_, line_.begin());
    }
    has_line_ = !line_.empty();
  }
  for (const task_ptr& each : served) each->changed.ring_all();
}

}  // namespace tasuki::detail
