#pragma once

// A job that follows another runtime's job by its event. That one can still fail with its device, and ours
// would then run on data that never came. So ours is *provisional*: it keeps its claims until it has ended, and
// nobody follows it sooner. All of these are for the job's owner.

#include "sched/task.hpp"

namespace tasuki::detail {

/// The same for jobs that wait behind the same stream of another runtime, and 0 for those that wait for none.
std::uintptr_t foreign_stream_awaited(const task& follower);

/// Has the stream wait for the job's predecessors on other runtimes. If that was needed, the job is
/// provisional.
void follow_other_runtimes(task& job, stream_slot& on);

/// For a provisional job whose work has ended. It fails the job if need be, and releases its claims.
void confirm(task& job, wake_set& ready);

}  // namespace tasuki::detail
