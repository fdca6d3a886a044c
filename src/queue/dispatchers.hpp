#pragma once

#include <atomic>
#include <vector>

#include "base/handover.hpp"
#include "queue/task.hpp"

namespace tasuki::detail {

/// The work queue and the threads that drive its jobs. It holds only jobs that may be able to go on; the rest
/// are parked with whatever they wait for, so a blocked job costs nothing and holds up no dispatcher. There are
/// several threads because one cannot launch even half of what the driver takes. Thread-safe.
class dispatchers {
 public:
  explicit dispatchers(engine& owner) noexcept : engine_(owner) {}

  void start(std::size_t threads);
  /// Call when no job is left.
  void stop();

  void push(task& ready);

 private:
  task_ptr try_pop();
  task_ptr pop();
  void wake_one();
  void serve();

  engine& engine_;
  handover queue_;
  alignas(cache_line) std::atomic<std::size_t> size_{0};
  std::atomic<std::size_t> urgent_{0};
  std::atomic<std::size_t> searching_{0};  // threads that poll, and so need no wake-up
  std::atomic<bool> stopped_{false};
  bell work_;
  std::vector<service_thread> threads_;
};

}  // namespace tasuki::detail
