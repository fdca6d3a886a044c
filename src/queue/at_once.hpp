#pragma once

#include "queue/task.hpp"

namespace tasuki::detail {

/// Takes the usual launch through the steps of `launch_in_turn` in a straight line: a plain one, on a few
/// distinct buffers, with nothing in its way. Any other leaves no trace here, and is passed on to that.
task_ptr launch_at_once(const call& request, const borrowed_body& body);

}  // namespace tasuki::detail
