#pragma once

#include "sched/scheduler.hpp"

namespace tasuki::detail {

/// Fails queued jobs whose memory waits for them in turn. No thread falls asleep to close such a cycle, so this
/// looks for them now and then, for as long as anything waits for memory. Thread-safe.
class memory_review {
 public:
  explicit memory_review(scheduler& runtime) noexcept : runtime_(runtime) {}

  /// Something has begun to wait.
  void look_soon();

 private:
  void plan(duration period) TASUKI_REQUIRES(guard_);
  void look();

  scheduler& runtime_;
  mutex guard_;
  duration period_ TASUKI_GUARDED_BY(guard_){};
  time_point not_before_ TASUKI_GUARDED_BY(guard_);
  timer::key next_ TASUKI_GUARDED_BY(guard_){never, 0};
};

}  // namespace tasuki::detail
