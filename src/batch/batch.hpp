#pragma once

#include <memory>
#include <tasuki/batch.hpp>
#include <vector>

#include "batch/batch_places.hpp"
#include "sched/task.hpp"

namespace tasuki::detail {

enum class batch_role : std::uint8_t {
  open,       ///< It takes whatever is ready when it comes to be launched.
  full,       ///< There were jobs enough for the kind's largest size.
  following,  ///< Its jobs follow work that is still on the device, or have waited for pages.
  held_back,  ///< It waits for a group to have room in flight, and then takes the jobs that lacked it.
  launched,   ///< Its jobs come from `launch`, and one of their callers takes it to that thread's stream.
};

/// A kind of batched job, as its batches see it. Only `open` and `full` batches
/// count toward the kind's limits, or the work that they wait for would hold up the whole kind.
class batch_source {
 public:
  batch_source(std::shared_ptr<scheduler> owner, batch_function launch_all, batch_options checked,
               std::source_location made_at)
      : runtime(std::move(owner)),
        function(std::move(launch_all)),
        settings(std::move(checked)),
        where(made_at) {}

  /// For a job whose group has no room in flight. The caller owns it and gives it up.
  virtual void hold_back(task& job) = 0;
  /// Fills a `held_back` batch.
  virtual void gather_held(priority level, group_id group, std::vector<task_ptr>& jobs) = 0;

  // These are for the batches that count. Each adds to `ready` the batches that can leave now.

  /// Tops up a batch, with the jobs that were `reserved` for it and any that are not for another.
  virtual void gather(priority level, std::size_t reserved, std::vector<task_ptr>& jobs, wake_set& ready) = 0;
  /// The batch is on a stream, or with no fence it has come to nothing.
  virtual void departed(priority level, batch_role role, fence position, wake_set& ready) = 0;
  virtual void finished(priority level, wake_set& ready) = 0;

  const std::shared_ptr<scheduler> runtime;
  const batch_function function;
  const batch_options settings;
  const std::source_location where;

 protected:
  ~batch_source() = default;
};

/// Takes jobs of one kind to a stream together, and ends them. One thread at a time has it, and it owns its
/// jobs only while it runs.
class job_batch final : public job_group {
 public:
  /// It counts in the gate until it has ended. Null once the runtime has stopped, when no job is left.
  static boost::intrusive_ptr<job_batch> make(std::shared_ptr<batch_source> kind, priority level,
                                              batch_role role, std::size_t reserved = 0);

  /// The same for a `held_back` one, which joins its group's line. False once the runtime has stopped.
  static bool send_for(std::shared_ptr<batch_source> kind, priority level,
                       const std::shared_ptr<tenant>& group);

  void wake() noexcept override;
  void run(wake_set& ready) override;
  void complete(bool lost, wake_set& ready) noexcept override;
  void job_left() noexcept override;
  bool for_each_job(const std::function<bool(task&)>& visit) override;

  /// For jobs that the caller owns and gives up, to leave with this batch.
  void set_aside(const std::vector<task_ptr>& jobs);

  /// The last step of `run`, for jobs that have all started, and a stream that the caller has taken.
  void launch(std::vector<task_ptr> jobs, stream_slot& on, wake_set& ready);

 private:
  job_batch(std::shared_ptr<batch_source> kind, priority level, batch_role role, std::size_t reserved);

  [[nodiscard]] bool is_counted() const noexcept {
    return role_ == batch_role::open || role_ == batch_role::full;
  }
  fence_set keep_ready(std::vector<task_ptr>& jobs, wake_set& ready);
  void call_function(stream_slot& on);
  void leave(fence position, wake_set& ready);

  std::shared_ptr<batch_source> kind_;  // first, because it keeps the runtime
  batch_role role_;
  std::size_t reserved_;  // until it has gathered them
  retry_line* stalled_in_ = nullptr;
  wait_list parked_;  // its jobs while it waits, so that those which expire can leave
  batch_places places_;
  std::vector<task_ptr> jobs_;  // from its launch on, and never changed after
};

}  // namespace tasuki::detail
