#pragma once

// Runs users' code for tasks whose turn has come.

#include "base/function_ref.hpp"
#include "sched/task.hpp"

namespace tasuki::detail {

/// The one way onto a stream. For jobs that have started, and a stream that the caller has taken, it enqueues
/// their copies and waits, calls `body`, records the fence, gives the stream back and releases their claims.
/// Those whom that unblocks are added to `ready`, for the caller to wake.
///
/// Throws what the body threw, or else a `tasuki::error`. The jobs are accounted for either way, and the group
/// too unless it is a batch and its jobs have no position. The caller keeps its references.
void enqueue(job_group& group, task_span jobs, stream_slot& on, function_ref<> body, wake_set& ready);

/// Its first half, for a lease: the copies and waits, on the stream that it has taken. If that throws
/// `failure`, its buffers are as they were.
void enqueue_for_lease(const task_ptr& lease);

/// `enqueue`, for a lone job on the stream that it has taken.
void run_on_device(const task_ptr& job, const borrowed_body& body, wake_set& ready);

/// Takes a queued job that is ready as far as it can go, on a dispatcher or a worker.
void run_queued(task& job, wake_set& ready);

/// The views of a task's accesses, in their order, after `spare` empty ones and that of its member, if it has
/// one.
class view_list {
 public:
  explicit view_list(const task& user, std::size_t spare = 0);

  view* data() noexcept { return views_.begin(); }

 private:
  short_array<view, 8> views_;
};

claim_pointers claims_of(task_span jobs);

/// The exception being handled, from a body or a host function, as the outcome of that job.
failure_ptr failure_from_body(task& job);

/// The stream of the body that this thread is in, for what may be used only there. Throws `invalid_argument`
/// unless `where` is that body's stream, on this runtime.
stream_slot& slot_of_body(const scheduler& runtime, stream where, const char* user);

}  // namespace tasuki::detail
