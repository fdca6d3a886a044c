#pragma once

#include <cstddef>
#include <deque>
#include <map>
#include <tasuki/group.hpp>
#include <tasuki/runtime.hpp>

#include "programs/call.hpp"
#include "programs/model.hpp"

namespace sim {

/// A group, and what its calls have been seen to do. It fails the schedule if that is more than the limits
/// allow.
class tenant {
 public:
  tenant(tasuki::runtime& rt, const tasuki::group_options& limits, const excuses& so_far)
      : handle(rt.make_group(limits)), limits_(limits), so_far_(so_far) {}

  /// For a call whose work is sure to be enqueued. Those of a batch give the same `flight`. A second call does
  /// nothing.
  void take_off(call& made, std::size_t flight);
  void note_return(call& made);
  void note_end_of_work(call& made);

  /// For when the runtime has gone, and all calls have their outcomes.
  void check_end(const std::deque<call>& calls) const;

  const tasuki::group handle;

 private:
  /// After a fault a job can end, and give its places back, without its work.
  [[nodiscard]] bool is_sound() const noexcept { return !so_far_.driver_failed && !so_far_.device_lost; }
  void check_pending(const std::deque<call>& calls) const;
  void check_counts(const std::deque<call>& calls) const;

  tasuki::group_options limits_;
  const excuses& so_far_;
  std::map<std::size_t, std::size_t> unfinished_by_flight_;
  std::size_t ticks_ = 0;
};

}  // namespace sim
