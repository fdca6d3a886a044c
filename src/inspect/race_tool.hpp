#pragma once

#include <memory>

#include "sched/observer.hpp"

namespace tasuki::detail {

/// Tells tasuki-race what a runtime's jobs name. Null unless the program runs under that tool.
std::unique_ptr<observer> race_tool_observer();

}  // namespace tasuki::detail
