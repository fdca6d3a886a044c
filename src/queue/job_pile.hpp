#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <iterator>
#include <mutex>
#include <vector>

#include "base/stripes.hpp"
#include "queue/task.hpp"

namespace tasuki::detail {

/// Jobs that many threads add to, and one at a time takes from. One lock for all adders would let through only
/// about 1.5 million a second.
class job_pile {
 public:
  /// Gives the new size.
  std::size_t add(task& job) {
    inlet& own = inlets_[own_stripe()];
    {
      const std::lock_guard lock(own.guard);
      own.jobs.emplace_back(&job);
      own.has_jobs.store(true, std::memory_order_relaxed);  // published by the count
    }
    return ++size_;
  }

  [[nodiscard]] std::size_t size() const noexcept { return size_.load(); }

  /// Appends up to `most`. Those that an earlier call left behind go first.
  void take(std::size_t most, std::vector<task_ptr>& into) {
    const auto count = static_cast<std::ptrdiff_t>(std::min(most, size()));
    if (count == 0) return;
    drain();
    into.insert(into.end(), std::move_iterator(drained_.begin()), std::move_iterator(drained_.begin() + count));
    drained_.erase(drained_.begin(), drained_.begin() + count);
    size_ -= static_cast<std::size_t>(count);
  }

  /// Forgets jobs that have expired or been cancelled. For the taker too.
  void drop_doomed() {
    const auto counted = static_cast<std::ptrdiff_t>(size());
    drain();
    const auto end = drained_.begin() + counted;
    const auto kept =
        std::remove_if(drained_.begin(), end, [](const task_ptr& job) { return job->control.is_doomed(); });
    size_ -= static_cast<std::size_t>(end - kept);
    drained_.erase(kept, end);
  }

 private:
  /// Afterwards `drained_` has at least as many jobs as were counted before.
  void drain() {
    for (inlet& each : inlets_) {
      if (!each.has_jobs.load()) continue;
      const std::lock_guard lock(each.guard);
      std::ranges::move(each.jobs, std::back_inserter(drained_));
      each.jobs.clear();
      each.has_jobs.store(false, std::memory_order_relaxed);  // its readers take the lock or follow the count
    }
  }

  struct alignas(cache_line) inlet {
    spin_lock guard;
    std::atomic<bool> has_jobs{false};
    std::vector<task_ptr> jobs;
  };

  std::array<inlet, stripes> inlets_;
  alignas(cache_line) std::atomic<std::size_t> size_{0};
  alignas(cache_line) std::vector<task_ptr> drained_;  // the taker's
};

}  // namespace tasuki::detail
