#pragma once

// Runs users' code for a task whose turn has come.

#include "queue/task.hpp"

namespace tasuki::detail {

/// For the driver of a queued job that can run. Ends it instead if it is too late.
bool enter_queued(task& job);

/// Enqueues the job's copies, waits and body on the lane that it has taken, and releases its claims. The tasks
/// that this unblocks are added to `ready`, for the caller to resume. Throws what the body threw, or else the
/// job's `tasuki::error`; the job is accounted for either way. The caller keeps a reference of its own.
void run_on_device(task_ptr for_lane, const borrowed_body& body, ready_parties& ready);

/// The same for a launch, which resumes them.
void run_launch(task_ptr for_lane, const borrowed_body& body);

// The parts of that which a batch or `launch_at_once` shares.

/// Whether a job on that lane needs no copy and no wait for this buffer: the data is on the device, and only
/// that lane has been using it.
inline bool is_steady(const hold& granted, std::size_t lane) noexcept {
  return granted.buffer->data.settled_on_device(granted.exclusive) && granted.target->is_behind(granted, lane);
}

/// Makes the lane wait for all that the job must follow.
void follow_predecessors(task& job, lane& on);

/// Calls a body on the lane, for a job or a batch. Throws what it threw, or `failure` for a bad launch.
void call_body(task& job, lane& on, const backend::body& body);

/// The lane of the body that this thread is in, for what may be used only there. Throws `invalid_argument`
/// unless `where` is that body's stream, on this runtime.
lane& lane_of_body(const engine& runtime, stream where, const char* user);

/// The exception being handled, from `call_body` or a host function, as the job's outcome.
failure_ptr failure_from_body(task& job);

/// Ends a job whose body's exception is being handled, and throws what its caller is to see.
[[noreturn, gnu::cold]] void fail_entered(task& job, lane& on, ready_parties& ready);

/// Needs the job's guard, unless it is a launch that did not fail. Says where its work ends, and releases its
/// claims.
void release_enqueued(task& job, mark position, const failure_ptr& cause, ready_parties& ready) noexcept;

/// Runs the job's function on this thread, and finishes the job.
void run_on_host(task& job);

}  // namespace tasuki::detail
