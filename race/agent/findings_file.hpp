#pragma once

#include <string>

#include "race/events.hpp"

namespace tasuki::race {

/// Opens the file each time, since a program may close any descriptor that it does not know.
[[nodiscard]] bool append_finding(const std::string& path, const finding& made);

}  // namespace tasuki::race
