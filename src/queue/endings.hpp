#pragma once

// How a task lets go of its claims and buffers, and how its end becomes known.

#include "queue/task.hpp"

namespace tasuki::detail {

/// Ends a task that has not been entered, from any thread. False if it is too late. A task that is being driven
/// is ended by its driver, moments later.
bool doom(task& doomed, errc reason);

/// Dooms them all before it ends any, or ending one would let the next start or fail for another reason.
void doom_all(const std::vector<task_ptr>& tasks, errc reason);

/// What a doomed task's driver reports. It names what the task was waiting for.
failure failure_of_doom(task& doomed);

/// Sets the uses' outcomes for a task that ran, or for one that failed with or without running.
void set_outcomes(task& ended, bool failed, bool body_ran);

/// For the driver: gives up the task's place, leaving no mark of failure. The task is not a job.
void withdraw(task& refused);

/// For the driver: ends a job whose body will never run, marking what it was to write. Gives the job's outcome,
/// which is its doom rather than `why` if that came first.
failure_ptr fail_unrun(task& job, const failure& why);

/// Ends the host's turn on one buffer.
void end_host_turn(task& user, hold& held, const failure_ptr& cause);

void resume_all(const ready_parties& ready);

/// These publish the end of a job whose claims have been released. The second is for its lane, which then
/// serves the room and leaves the admissions for all that it retired at once.
void finish_on_host(task& job);
void finish_on_device(task_ptr retired, buffer_releases& buffers);

/// Counts one of the job's `askers` away.
void drop_asker(task& job) noexcept;

/// Destroys the callable of a finished job, unless another thread has begun to.
void dispose(task& job);

/// Has a worker call this when the job has ended.
void add_callback(task& job, unique_function<std::error_code> callback);

}  // namespace tasuki::detail
