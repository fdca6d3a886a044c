#pragma once

#include <array>
#include <memory>
#include <tasuki/batch.hpp>
#include <vector>

#include "queue/job_pile.hpp"
#include "queue/launch_line.hpp"

namespace tasuki::detail {

/// A kind of batched job: its ready jobs, and the choice of when they leave. Thread-safe.
///
/// Jobs wait here undriven, so they can expire or be cancelled like any that is parked. A full batch leaves at
/// once. Any other leaves when its delay is over and few others are being launched or on the device, so batches
/// grow just when the driver or the device is what limits the rate.
class batcher : public std::enable_shared_from_this<batcher> {
 public:
  batcher(std::shared_ptr<engine> owner, batch_function launch_all, batch_options checked,
          std::source_location made_at);

  void add(task& job);

  /// Tops up an open batch.
  void gather(task& carrier);
  /// The batch is on a stream, or with no mark it has come to nothing. The next, if it can leave, is added to
  /// `ready`: the dispatcher at hand is quicker than one that must be woken.
  void departed(const task& carrier, mark position, ready_parties& ready);
  void finished(const task& carrier);

  /// A task to carry these jobs, which counts in the admissions. Null once the runtime has stopped.
  task_ptr make_carrier(priority level, batch_load::role what, std::vector<task_ptr> jobs);

  const std::shared_ptr<engine> runtime;
  const batch_function function;
  const batch_options settings;
  const std::source_location where;
  launch_line launches{*this};

 private:
  struct line {
    job_pile jobs;
    mutex guard;  // for taking jobs, and for the rest
    std::vector<mark> on_device;
    time_point due{};  // unset until the first of the jobs has been noticed
    std::size_t open_batches = 0;
    bool has_timer = false;
    bool hurried = false;  // the completion thread has been asked about `on_device`
  };

  /// Makes a change under the line's lock, and then gives a batch if one should leave.
  template <class Change>
  [[nodiscard]] task_ptr change_line(priority level, Change change);
  /// The same, and sends it off.
  template <class Change>
  void update(priority level, Change change);
  void take(line& waiting, std::vector<task_ptr>& into) const;
  bool may_open(priority level, line& waiting);

  std::array<line, 2> lines_;
};

}  // namespace tasuki::detail
