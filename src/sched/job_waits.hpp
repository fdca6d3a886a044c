#pragma once

// What the holder of a job's handle can wait for.

#include <source_location>

#include "sched/task.hpp"

namespace tasuki::detail {

/// Whether the job has ended, asking the device if that would tell.
bool poll_job(task& job);

/// False at the deadline. Throws `tasuki::error` if the wait itself fails.
bool await_job(task& job, time_point deadline, std::source_location where);

/// False if it is too late. Otherwise the job has ended when this returns, unless the process is exiting.
bool cancel_job(task& job);

}  // namespace tasuki::detail
