#pragma once

// Looks inside a runtime. These take only locks that are never held across a driver call or users' code.

#include <string>
#include <tasuki/statistics.hpp>

#include "sched/scheduler.hpp"

namespace tasuki::detail {

statistics gather_statistics(scheduler& runtime);
std::string dump(scheduler& runtime);

}  // namespace tasuki::detail
