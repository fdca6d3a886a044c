#pragma once

#include <functional>
#include <vector>

#include "memory/block_pool.hpp"
#include "sync/timer.hpp"

namespace tasuki::detail {

/// Gives the pools' stale memory back to the driver, on a timer's thread. It looks once a round while there is
/// idle memory, and otherwise never. Thread-safe.
class spare_return {
 public:
  static constexpr std::chrono::milliseconds round{1250};

  /// `each_round` gives back what else there is, and says whether to look again.
  spare_return(timer& chores, std::function<bool()> each_round) noexcept
      : chores_(chores), each_round_(std::move(each_round)) {}

  /// For start-up.
  void add(block_pool& source) { pools_.push_back(&source); }

  /// Call after memory has been freed.
  void notice_spare() {
    if (!planned_.load() && !planned_.exchange(true)) chores_.call_at(clock::now() + round, [this] { look(); });
  }

 private:
  void look();
  void give_back();

  timer& chores_;
  std::function<bool()> each_round_;
  std::vector<block_pool*> pools_;
  atomic<bool> planned_{false};
};

}  // namespace tasuki::detail
