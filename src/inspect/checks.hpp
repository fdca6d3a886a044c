#pragma once

#include <source_location>

#include "backend/checking/checking_backend.hpp"
#include "sched/scheduler.hpp"

namespace tasuki::detail {

/// Tells the checking backend what that runtime's bodies, copies and leases use.
void start_checking(scheduler& runtime, checking_backend& checker);

/// Does nothing outside the body or host function of a job that is being checked.
void note_touch_in_body(const void* data, std::size_t bytes, bool writes, std::source_location where);

}  // namespace tasuki::detail
