#pragma once

#include <cstddef>

#include "sync/wait_list.hpp"

namespace tasuki::detail {

/// A number of places, and those who wait for one, in order. Thread-safe.
class queue_limit {
 public:
  explicit queue_limit(std::size_t capacity) noexcept : capacity_(capacity) {}

  [[nodiscard]] std::size_t capacity() const noexcept { return capacity_; }
  [[nodiscard]] bool has_waiters() const noexcept { return !waiters_.empty(); }

  /// Never passes one that waits.
  [[nodiscard]] bool try_take();

  /// For one whose number another limit bounds.
  void take_regardless() noexcept { ++used_; }

  /// It is woken when it has been given a place.
  void join(waiter& waiting);

  /// Gives back the place, if one came in the meantime.
  void leave(waiter& waiting);

  /// Frees a place but wakes nobody. Call `serve` after a run of them: waking one caller per job would cost
  /// more than the job.
  void give_back() noexcept { --used_; }
  void serve();

 private:
  bool take_if_free() noexcept;

  const std::size_t capacity_;
  alignas(cache_line) atomic<std::size_t> used_{0};
  mutex serving_;  // so that a waiter leaves the list and gets its place in one step
  wait_list waiters_;
};

}  // namespace tasuki::detail
