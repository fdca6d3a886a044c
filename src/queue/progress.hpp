#pragma once

// The steps from a call to the point where it can run. They are the same for every verb. The verbs differ in
// who drives a task and in what happens at an obstacle: `try_` gives up, `launch` and `lease` block, and a
// queued job is parked until it is resumed on a dispatcher.

#include "queue/obstacle.hpp"
#include "queue/task.hpp"

namespace tasuki::detail {

/// Gives the task its place in the order. False if it must wait to be resumed, or was refused.
bool place(task& placed);

/// Takes the task as far as it can go now, and may be repeated after each obstacle. With none, a lease has its
/// data and a device job has taken a lane. Throws `failure`.
obstacle advance(task& advanced);

/// For the driver of a queued job: advances it, and gives true if it has come as far as `goal`. Otherwise the
/// job has been parked or ended.
bool advance_queued(task& job, obstacle_kind goal);

/// For the driver of a queued job, which stops being that. False if the job was doomed, and has now ended.
bool set_down(task& job);

/// Adds the marks of the task's `.after` jobs that are still on the device.
void add_marks_of_after(const task& follower, mark_set& into);

/// Arranges for exactly one `resume`, when the obstacle may have gone. A worker runs the task instead.
void park(task& parked, const obstacle& at);

/// Wakes the task's calling thread, or queues the task for a dispatcher.
void resume(task& resumed);

/// The same for all that waited for one event.
void resume_together(engine& runtime, std::span<const task_ptr> tasks);

/// Asks to hear of the job's end promptly rather than lazily. Only then does its end ring its bell.
void expedite(task& job);

}  // namespace tasuki::detail
