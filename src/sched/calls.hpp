#pragma once

// What each verb does on the calling thread. They throw `tasuki::error`, or for a `try_` verb fill in its
// refusal.

#include "sched/task.hpp"

namespace tasuki::detail {

/// Takes a launch to where it has started and has a stream, for the caller to enqueue. Null if refused.
task_ptr start_launch(scheduler& runtime, const call& request);

/// Null if refused.
task_ptr launch_job(scheduler& runtime, const call& request, const borrowed_body& body);
task_ptr queue_job(scheduler& runtime, const call& request, verb kind, const body_source& body,
                   std::shared_ptr<batch_inlet> batch_kind = nullptr);

/// Gives one lease per access, or none if refused.
void take_lease(scheduler& runtime, const call& request, std::span<lease_ref> granted);

/// Allocates what the one buffer of the request needs from the start.
void allocate_eagerly(scheduler& runtime, const call& request);

}  // namespace tasuki::detail
