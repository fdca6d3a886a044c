#pragma once

#include <chrono>
#include <vector>

#include "sync/event_count.hpp"
#include "sync/process.hpp"
#include "sync/ready_queue.hpp"

namespace tasuki::detail {

/// The work queue and the threads that run its jobs. It holds only jobs that may be able to go on; the rest
/// are parked with whatever they wait for, so a blocked job costs nothing and holds up no dispatcher. There are
/// several threads because one cannot launch even half of what the driver takes. Thread-safe.
class dispatchers {
 public:
  /// An idle thread polls for up to `spin` before it sleeps.
  explicit dispatchers(std::chrono::microseconds spin) noexcept : spin_(spin) {}

  void start(std::size_t threads);

  /// Call when no job is left.
  void stop();

  void push(runnable& ready, priority level);
  void remove(runnable& unwanted, priority level) noexcept { queue_.remove(unwanted, level); }

 private:
  runnable_ptr pop();
  void wake_one();
  void serve();

  std::chrono::microseconds spin_;
  ready_queue queue_;
  atomic<std::size_t> searching_{0};  // threads that poll, and so need no wake-up
  atomic<bool> stopped_{false};
  event_count work_;
  std::vector<service_thread> threads_;
};

}  // namespace tasuki::detail
