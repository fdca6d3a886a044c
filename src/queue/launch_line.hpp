#pragma once

#include <atomic>
#include <cstddef>
#include <mutex>
#include <vector>

#include "queue/task.hpp"

namespace tasuki::detail {

/// Where threads that `launch` jobs of one kind meet. A few at a time are in the driver, and the next to go
/// takes the jobs of all who have come meanwhile. So a lone thread hands nothing over, and a crowd makes few
/// launches.
///
/// A job here is entered and has a lane, so its caller waits only for calls of the kind's function, as it would
/// for its own body. Thread-safe.
class launch_line {
 public:
  explicit launch_line(batcher& kind) noexcept : kind_(kind) {}

  /// Returns when the job has been enqueued, or has failed.
  void launch(task& job);

 private:
  std::vector<task_ptr> await_turn(task& job);
  void end_turn();
  void ring_next(std::unique_lock<mutex> lock);
  void carry(task& own, std::vector<task_ptr> jobs, bool has_turn);

  batcher& kind_;
  alignas(cache_line) mutex guard_;
  std::vector<task_ptr> waiting_;
  alignas(cache_line) std::atomic<std::size_t> turns_{0};  // changed under the guard
};

}  // namespace tasuki::detail
