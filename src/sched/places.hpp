#pragma once

// A task's side of the limits on what is pending and in flight. All of these are for its owner.

#include "sched/task.hpp"

namespace tasuki::detail {

/// Takes one of a group's places, if one is free or is held only by work that is known to have ended.
[[nodiscard]] bool try_take_place(scheduler& runtime, const tenant& group, queue_limit& places);

/// For a queued job that has both its group's place and the runtime's. Call the runtime's `room.serve()` after
/// a run of them.
void give_back_room(task& job);

/// For a device job of a group. After an obstacle it is to `await_flight`.
obstacle take_flight(task& job);
void await_flight(task& job);

/// For one that `is_in_flight`, and is about to wait for something else.
void stall_in_flight(task& job, wait_reason reason);

/// For one that `is_in_flight`, when its work has ended or never will begin.
void leave_flight(task& job);

}  // namespace tasuki::detail
