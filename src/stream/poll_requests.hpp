#pragma once

#include <cstdint>

#include "sync/event_count.hpp"

namespace tasuki::detail {

/// What other threads ask of the completion thread, and where that one sleeps. Thread-safe.
class poll_requests {
 public:
  [[nodiscard]] bool asleep() const noexcept { return pace_.load() == pace::asleep; }
  [[nodiscard]] std::uint32_t times_woken() const noexcept { return changed_.wakes(); }

  /// Call after taking a stream.
  void notice_work() noexcept {
    if (asleep()) [[unlikely]]
      changed_.notify_one();
  }

  /// Somebody has begun to wait, for what it has noted elsewhere.
  void demand() noexcept {
    last_demand_.store(clock::now(), std::memory_order_relaxed);  // published by the count
    ++demands_;
    if (pace_.load() != pace::quick) changed_.notify_one();
  }

  /// Somebody waits for whatever finishes next.
  void hurry() noexcept {
    wants_all_ = true;
    demand();
  }

 private:
  friend class completion;

  enum class pace : std::uint8_t { quick, lazy, asleep };

  alignas(cache_line) atomic<pace> pace_{pace::quick};
  alignas(cache_line) atomic<std::uint64_t> demands_{0};
  atomic<time_point> last_demand_{time_point{}};
  atomic<bool> wants_all_{false};
  event_count changed_;
};

}  // namespace tasuki::detail
