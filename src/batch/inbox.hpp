#pragma once

#include <array>
#include <vector>

#include "sched/task.hpp"

namespace tasuki::detail {

/// Jobs that many threads add to and take from. A job that is aborted leaves by itself. One
/// lock for all adders would let through only about 1.5 million a second.
class inbox {
 public:
  inbox() noexcept {
    for (shard& each : shards_) each.jobs.count_in(size_);
  }

  /// Gives the new size. One thread's jobs stay in order.
  std::size_t add(task& job) {
    wait_list& own = shards_[job.facts().thread_number % stripes].jobs;
    const std::size_t size = own.push(job);
    // Whoever aborts it says so first and unlinks it second, so one of us takes it out.
    if (job.state().is_aborted()) own.remove(job);
    return size;
  }

  [[nodiscard]] std::size_t size() const noexcept { return size_.load(); }

  /// Fills `into` up to `most`. The shards take turns to go first.
  void take(std::vector<task_ptr>& into, std::size_t most) {
    into.reserve(std::min(most, into.size() + size()));
    for (std::size_t tried = 0, first = takes_++; tried != stripes && into.size() < most; ++tried)
      shards_[(first + tried) % stripes].jobs.take(into, most - into.size());
  }

 private:
  struct alignas(cache_line) shard {
    wait_list jobs;
  };

  alignas(cache_line) atomic<std::size_t> size_{0};
  std::array<shard, stripes> shards_;
  atomic<std::size_t> takes_{0};
};

}  // namespace tasuki::detail
