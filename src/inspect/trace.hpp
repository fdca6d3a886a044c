#pragma once

// Records what threads and streams do, for the file that TASUKI_TRACE names. One trace serves all runtimes.

#include <memory>

#include "sched/observer.hpp"

namespace tasuki::detail::trace {

/// Reads the environment, and gives null if there is no trace. Throws `invalid_argument` if the file cannot be
/// written.
std::unique_ptr<observer> start();

/// Rewrites the file, if there is one and anything has happened.
void save();

}  // namespace tasuki::detail::trace
