#pragma once

// How a task lets go of its claims and buffers, and how its end becomes known.

#include "sched/task.hpp"

namespace tasuki::detail {

/// Ends a task that has not started, from any thread. False if it is too late. A task that has an owner is
/// ended by that, moments later.
bool abort_task(task& unwanted, errc reason);

/// Aborts them all before it ends any, or ending one would let the next start or fail for another reason.
void abort_all(const std::vector<task_ptr>& tasks, errc reason);

/// The same for these, every queued job, and any that is still on its way into the queue.
void abort_queued_jobs(scheduler& runtime, errc reason, std::vector<task_ptr> with_them = {});

/// For the owner: gives up the task's place, leaving no mark of failure. The task is not a job.
void withdraw(task& refused);

/// For the owner: ends a job whose body will never run, marking what it was to write. Gives the job's outcome,
/// which is its abortion rather than `why` if that came first.
failure_ptr fail_unrun(task& job, const failure& why);

/// Ends a lease's or a host job's turn on one buffer. `cause` goes before the ending's own.
void end_turn(task& user, buffer_claim& held, ending how, const failure_ptr& cause);

/// The same for the host, which may have to write back first.
void end_host_turn(task& user, buffer_claim& held, const failure_ptr& cause);

/// These make the end of a job known, once its claims have been released. After the second, the stream serves
/// the room and leaves the gate for all that it retired at once.
void finish_on_host(task& job);
void finish_on_device(task_ptr retired, bool lost, wake_set& ready);

/// For a handle that goes, or for the job when it has failed.
void drop_asker(task& job) noexcept;

/// Destroys the callable of a job that has run or never will, unless another thread has begun to.
void dispose(task& job);

/// Has a worker call this when the job has ended.
void add_callback(task& job, job_callback callback);

}  // namespace tasuki::detail
