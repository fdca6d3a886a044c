#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

#include "base/text.hpp"

namespace sim {

struct schedule_label {
  const char* program;
  std::uint64_t seed;
  const char* scenario;
  std::size_t steps_to_show;
};

/// Call it before each schedule. A crash, an assert or a loop that takes no steps then fails it too.
void watch_for_failure(const schedule_label& label);

/// Prints what the scenario has to add to a report.
inline std::function<void()> print_scenario;

/// Leaves the schedule's heap and stops its steps, so that a report can be put together.
void begin_failure() noexcept;
[[noreturn]] void report_failure(const std::string& reason) noexcept;

/// Prints the reason, the schedule's state and the command that repeats it, and ends the program.
template <class... Parts>
[[noreturn, gnu::cold]] void fail(const Parts&... reason) noexcept {
  begin_failure();
  report_failure(tasuki::detail::concat(reason...));
}

}  // namespace sim
