#pragma once

// What each verb does on the calling thread. They throw `tasuki::error`, or for a `try_` verb fill in its
// refusal.

#include "queue/task.hpp"

namespace tasuki::detail {

/// Throws `invalid_argument` for a handle whose `owner` is null, or is not the runtime of the call.
void check_handle(const call& request, verb called, const char* what, const engine* owner);

/// Null if refused.
task_ptr launch_in_turn(const call& request, const borrowed_body& body);
task_ptr launch_in_batch(const call& request, const body_source& body);
task_ptr enqueue(const call& request, verb kind, const body_source& body);

/// Gives one lease per access, or none if refused.
void take_lease(const call& request, std::span<lease_ref> granted);

/// Allocates what the one buffer of the request needs from the start.
void allocate_eagerly(const call& request);

/// False at the deadline.
bool await_job(task& job, time_point deadline, std::source_location where);

/// Whether the job has ended, asking the device if that would tell.
bool poll_job(task& job);

}  // namespace tasuki::detail
