#pragma once

#include <memory>
#include <source_location>

#include "runtime/engine.hpp"

namespace tasuki::detail {

/// Closes the runtime to new calls and waits for the rest. At the deadline it cancels what has not begun and
/// gives false. Throws `failure`.
bool shut_down(engine& runtime, time_point deadline, std::source_location where);

/// The runtime's destructor.
void close_for_good(std::shared_ptr<engine> runtime) noexcept;

}  // namespace tasuki::detail
