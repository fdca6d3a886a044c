#pragma once

#include <cstdint>

#include "sync/event_count.hpp"
#include "sync/locks.hpp"
#include "sync/stripes.hpp"

namespace tasuki::detail {

/// Counts what a shutdown must wait for: calls in progress, jobs, copies and callbacks. It is open, then closed
/// to new calls, then stopped once nothing is left and the service threads may go. Work counts itself before it
/// looks at the state, and the state changes before the count is read, so one of the two sees the other.
class drain_gate {
 public:
  /// For a new call by the thread with this number.
  [[nodiscard]] bool enter(std::size_t thread) noexcept {
    if (closed()) [[unlikely]]  // or a stream of refused calls could keep it from ever looking empty
      return false;
    entered_.add_one_for(thread);
    if (!closed()) [[likely]]
      return true;
    leave();
    return false;
  }

  /// For work that something accepted earlier gives rise to.
  [[nodiscard]] bool extend() noexcept {
    add();
    if (!stopping_.load()) return true;
    if (const lock_guard lock(deciding_); !stopped_) return true;
    leave();
    return false;
  }

  /// For work that needs no service thread, or whose maker is itself still counted.
  void add() noexcept { entered_.add(); }

  void leave(std::uint64_t count = 1) noexcept {
    left_.add(count);
    if (closed() && empty()) emptied.notify_all();
  }

  void close() noexcept { closed_ = true; }

  /// Succeeds only when empty.
  [[nodiscard]] bool stop() noexcept {
    const lock_guard lock(deciding_);
    stopping_ = true;
    stopped_ = stopped_ || empty();
    return stopped_;
  }

  [[nodiscard]] bool closed() const noexcept { return closed_.load(); }

  /// Whether it was at some moment of this call.
  [[nodiscard]] bool empty() const noexcept {
    const std::uint64_t left = left_.read();  // first, since nothing leaves before it has entered
    return entered_.read() == left;
  }

  event_count emptied;

 private:
  atomic<bool> closed_{false};
  atomic<bool> stopping_{false};
  mutex deciding_;
  bool stopped_ TASUKI_GUARDED_BY(deciding_) = false;
  counter entered_;
  counter left_;
};

}  // namespace tasuki::detail
