#pragma once

#include <cstddef>

#include "sync/wait_list.hpp"

namespace tasuki::detail {

/// Lets a few threads at a time lead, and each leader does the work of all who have come meanwhile. So a lone
/// thread hands nothing over, and a crowd does its work in few pieces. Thread-safe.
///
/// A thread that finds no free turn joins, and waits until its work is done or a turn is free. In that case it
/// leaves and tries again. If it cannot leave, a leader has taken its work, and will wake it.
class combiner {
 public:
  explicit combiner(std::size_t max_turns) noexcept : max_turns_(max_turns) {}

  [[nodiscard]] bool has_free_turn() const noexcept { return turns_.load() < max_turns_; }

  /// Takes a turn, even beyond the number if `insists`, and adds up to `most` others to `followers`.
  template <class Pointers>
  [[nodiscard]] bool try_lead(bool insists, Pointers& followers, std::size_t most) {
    std::size_t seen = turns_.load();
    do {
      if (seen >= max_turns_ && !insists) return false;
    } while (!turns_.compare_exchange_weak(seen, seen + 1));
    waiting_.take(followers, most);
    wake_next();
    return true;
  }

  void end_turn() noexcept {
    --turns_;
    wake_next();
  }

  void join(waiter& follower, bool at_front) noexcept { waiting_.push(follower, at_front); }
  [[nodiscard]] bool leave(waiter& follower) noexcept { return waiting_.remove(follower); }

 private:
  void wake_next() noexcept {
    if (const waiter_ptr next = has_free_turn() ? waiting_.front() : nullptr) next->wake();
  }

  const std::size_t max_turns_;
  alignas(cache_line) wait_list waiting_;
  alignas(cache_line) atomic<std::size_t> turns_{0};
};

}  // namespace tasuki::detail
