#pragma once

// What the calls may give: the outcome of running them one at a time.

#include <deque>

#include "programs/call.hpp"

namespace sim {

/// What has happened so far that can excuse an error.
struct excuses {
  bool stop_requested = false;
  bool shutting_down = false;
  bool shutdown_cancels = false;
  bool destroyed_behind_lease = false;
  bool driver_failed = false;
  bool device_lost = false;
  bool memory_is_short = false;
  bool has_deadlock = false;
};

/// Fails on a false refusal, or a success without the work. Call it as soon as the outcome is known.
void check_outcome(const call& ended, const excuses& so_far);

/// Fails unless some order of the calls gives each the data and the failures that it saw. A call that returned
/// before another began must come before that one.
void check_history(const std::deque<call>& calls, const excuses& so_far);

}  // namespace sim
