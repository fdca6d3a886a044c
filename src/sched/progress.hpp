#pragma once

// The steps from a call to the point where it can run. They are the same for every verb. The verbs differ in
// who owns a task and in what happens when it must wait: `try_` gives up, `launch` and `lease` block, and a
// queued job is parked until it is woken and run by a dispatcher. All of these are for the task's owner.

#include "sched/task.hpp"

namespace tasuki::detail {

/// Gives the task its place in the order. False if it must wait to be woken, or was refused.
bool place(task& placed);

/// Takes the task as far as it can go now, and may be repeated after each obstacle. With none, a lease has its
/// data and a device job has taken a stream. Throws `failure`.
obstacle advance(task& advanced);

/// Arranges for exactly one wake, when the obstacle may have gone.
void park(task& parked, const obstacle& at);

/// Advances a queued job, and gives true if it has come as far as `goal`. Otherwise the job has been parked or
/// ended, and the caller no longer owns it.
bool advance_queued(task& job, wait_reason goal);

/// Gives up owning a queued job. False if the job was aborted, and has now ended.
bool release(task& job);

/// Starts a queued job that can run, or ends it if it is too late.
bool start_queued(task& job);

/// Adds all the device work that a task with granted claims must follow.
void add_predecessors(task& follower, fence_set& into);

}  // namespace tasuki::detail
