#pragma once

#include <cstddef>
#include <unordered_map>

#include "sync/wait_list.hpp"

namespace tasuki::detail {

/// A number of places, and those who wait for one. A group that has no place gets one even beyond the number.
/// Thread-safe. Those of no group take and free places without a lock.
class queue_limit {
 public:
  explicit queue_limit(std::size_t capacity) noexcept : capacity_(capacity) {}

  [[nodiscard]] std::size_t capacity() const noexcept { return capacity_; }
  [[nodiscard]] std::size_t used() const noexcept { return used_.load(); }

  /// A larger one frees enough places in each of the completion thread's lazy rounds to keep any producer busy.
  [[nodiscard]] bool is_small() const noexcept { return capacity_ < 4096; }

  [[nodiscard]] bool has_waiters() const noexcept { return !waiters_.empty(); }

  /// Never takes a place that a waiter could have.
  [[nodiscard]] bool try_take(group_id taker);

  /// For one of no group, whose number another limit bounds.
  void take_regardless() noexcept { ++used_; }

  /// It is woken when it has been given a place.
  void join(waiter& waiting);

  /// For one that has joined or has a place. It leaves the line, or else gives its place to the next.
  void leave(waiter& waiting);

  /// Frees a place. Call `serve` after a run of them: waking one caller per job would cost more than the job.
  void give_back(group_id holder);
  void serve();

 private:
  /// `may_fill` lets it take any place that is free.
  bool take(group_id taker, bool may_fill) TASUKI_REQUIRES(serving_);
  void admit_if_placeless(group_id waiting) TASUKI_REQUIRES(serving_);
  void give_back_locked(group_id holder) TASUKI_REQUIRES(serving_);

  const std::size_t capacity_;
  atomic<bool> has_had_groups_{false};
  alignas(cache_line) atomic<std::size_t> used_{0};
  // Every taker changes the count, and only reads whether there are waiters. So these have a cache line apart.
  alignas(cache_line) mutex serving_;  // so that a waiter leaves the list and gets its place in one step
  wait_list waiters_;
  std::unordered_map<group_id, std::size_t> by_group_ TASUKI_GUARDED_BY(serving_);
  std::size_t grouped_ TASUKI_GUARDED_BY(serving_) = 0;  // their sum
};

}  // namespace tasuki::detail
