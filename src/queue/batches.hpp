#pragma once

// Takes a batch from the work queue to a stream, and ends it. A task of the verb `batch` stands for its jobs
// wherever one task is expected: in the work queue, in a line for a lane, and at the lane's event.

#include "queue/task.hpp"

namespace tasuki::detail {

/// For a dispatcher. The tasks that this unblocks are added to `ready`, for the caller to resume.
void drive_batch(task& carrier, ready_parties& ready);

/// The last step of that, for a batch that has its lane and whose jobs are all entered.
void launch_batch(task& carrier, ready_parties& ready);

/// For the lane that retires it.
void finish_batch(task& carrier, buffer_releases& buffers);

}  // namespace tasuki::detail
