#pragma once

#include <array>
#include <map>
#include <memory>
#include <vector>

#include "batch/batch.hpp"
#include "batch/inbox.hpp"
#include "sync/combiner.hpp"

namespace tasuki::detail {

/// A kind of batched job: its ready jobs, and the choice of when they leave. Thread-safe.
///
/// Queued jobs wait here with no owner, so they can expire or be cancelled like any that is parked. A full
/// batch leaves at once. Any other leaves when its delay is over and few others are being launched or on the
/// device, so batches grow just when the driver or the device is what limits the rate.
class batcher final : public batch_source, public batch_inlet, public std::enable_shared_from_this<batcher> {
 public:
  using batch_source::batch_source;

  void add(task& job) override;
  void send_alone(task& job) override;

  /// For a job from `launch` that has started and has a stream. Returns when it has been enqueued, or has
  /// failed. Its caller waits only for calls of the kind's function, as it would for its own body.
  void launch(const task_ptr& job);

 private:
  /// The jobs of a group that has no room in flight. While there are any, one batch is in the group's line.
  struct backlog {
    std::weak_ptr<tenant> group;
    wait_list jobs;
    bool has_batch = false;
  };

  struct line {
    inbox jobs;
    mutex guard;
    std::vector<fence> on_device TASUKI_GUARDED_BY(guard);
    std::map<group_id, backlog> held TASUKI_GUARDED_BY(guard);  // each stays as long as its group
    time_point due TASUKI_GUARDED_BY(guard);        // unset until the first of the jobs has been noticed
    std::size_t open TASUKI_GUARDED_BY(guard) = 0;  // batches of that role that have not departed
    atomic<std::size_t> reserved{0};                // jobs that batches are coming for; changed under the guard
    bool has_timer TASUKI_GUARDED_BY(guard) = false;
    bool hurried TASUKI_GUARDED_BY(guard) = false;  // the completion thread has been asked about `on_device`
  };

  /// More threads than this in the driver only slow each other.
  static constexpr std::size_t max_leaders = 3;

  void hold_back(task& job) override;
  void gather_held(priority level, group_id group, std::vector<task_ptr>& jobs) override;
  void gather(priority level, std::size_t reserved, std::vector<task_ptr>& jobs, wake_set& ready) override;
  void departed(priority level, batch_role role, fence position, wake_set& ready) override;
  void finished(priority level, wake_set& ready) override;

  line& line_of(priority level) noexcept { return lines_[static_cast<std::size_t>(level)]; }
  void look(priority level, bool timer_rang = false);
  void send_those_due(priority level, line& waiting, wake_set& ready) TASUKI_REQUIRES(waiting.guard);
  bool may_open(priority level, line& waiting, std::size_t jobs) TASUKI_REQUIRES(waiting.guard);

  bool await_turn(task& job, std::vector<task_ptr>& jobs);
  void lead(std::vector<task_ptr> jobs, bool has_turn);

  std::array<line, 2> lines_;
  combiner launches_{max_leaders};
};

}  // namespace tasuki::detail
