#pragma once

// How the processes under tasuki-race report to it: through two files in a folder that it names in the
// environment. Whatever they have written is still there if they crash.

#include <array>
#include <atomic>
#include <cstdint>

#include "race/events.hpp"

namespace tasuki::race::channel {

inline constexpr const char* folder_variable = "TASUKI_RACE_FOLDER";

/// A line of JSON for each finding, as in the report, but with a module and an offset for each frame.
inline constexpr const char* findings_file = "/findings";
/// Every process maps it.
inline constexpr const char* counters_file = "/counters";

struct counters {
  using count = std::atomic<std::uint64_t>;

  count processes;
  count refused;    ///< Processes that could not subscribe.
  count unwritten;  ///< Findings that could not be added to their file.
  count kernels;
  count copies;  ///< And fills.
  std::array<count, gap_count> gaps;
};

// In the order of their enumerators.
inline constexpr std::array finding_names{"streams", "host", "lifetime", "unnamed", "read_only", "stray_work"};
inline constexpr std::array work_names{"kernel",     "copy",        "fill",          "allocation", "free",
                                       "value_wait", "value_write", "host_function", "host_access"};
inline constexpr std::array memory_names{"device", "variable", "pool", "pinned", "registered", "managed"};

}  // namespace tasuki::race::channel
