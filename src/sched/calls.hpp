#pragma once

// What each verb does on the calling thread. They throw `tasuki::error`, or for a `try_` verb fill in its
// refusal.

#include <utility>

#include "sched/task.hpp"

namespace tasuki::detail {

/// Takes a launch to where it has started and has a stream, for the caller to enqueue. Null if refused.
/// The scope is the caller's, which goes on.
task_ptr start_launch(scheduler& runtime, const call& request, const call_scope& scope);

/// Null if refused.
task_ptr launch_job(scheduler& runtime, const call& request, const borrowed_body& body);
task_ptr queue_job(scheduler& runtime, const call& request, verb kind, const body_source& body,
                   std::shared_ptr<batch_inlet> batch_kind = nullptr);

/// Queues a `lease_then` on one runtime, and on another a job that follows it and ends that lease. Each names
/// one buffer. They take their places at one instant, so that no call can come to stand between them. Only the
/// second waits for room.
std::pair<task_ptr, task_ptr> queue_loan(scheduler& source, const call& lending, const body_source& lend,
                                         scheduler& target, const call& borrowing, verb kind,
                                         const body_source& use);

/// Gives one lease per access, or none if refused.
void take_lease(scheduler& runtime, const call& request, std::span<lease_ref> granted);

void take_device_lease(scheduler& runtime, const call& request, stream_id foreign,
                       std::span<lease_ref> granted);

/// Allocates what the one buffer of the request needs from the start.
void allocate_eagerly(scheduler& runtime, const call& request);

}  // namespace tasuki::detail
