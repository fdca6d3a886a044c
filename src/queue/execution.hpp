#pragma once

// Runs users' code for a task whose turn has come.

#include "queue/task.hpp"

namespace tasuki::detail {

/// For the driver of a queued job that can run. Ends it instead if it is too late.
bool enter_queued(task& job);

/// Enqueues the job's copies, waits and body on the lane that it has taken, and releases its claims. The tasks
/// that this unblocks are added to `ready`, for the caller to resume. Throws what the body threw, or else the
/// job's `tasuki::error`; the job is accounted for either way.
void run_on_device(task& job, const borrowed_body& body, ready_parties& ready);

/// Runs the job's function on this thread, and finishes the job.
void run_on_host(task& job);

}  // namespace tasuki::detail
