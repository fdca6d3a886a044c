#pragma once

// Looks inside a runtime. These take only locks that are never held across a driver call or users' code.

#include <string>
#include <tasuki/statistics.hpp>

#include "queue/engine.hpp"

namespace tasuki::detail {

statistics gather_statistics(engine& runtime);
std::string dump(engine& runtime);

}  // namespace tasuki::detail
