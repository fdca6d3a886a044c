#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace sim {

struct command {
  std::uint64_t seed = 1;
  std::uint64_t schedules = 10'000;
  std::string scenario;  ///< Empty for all.
  std::size_t steps = 40;
  bool each = false;
};

/// Exits after `--help` or a wrong argument.
command parse_command(int argc, char** argv, const std::vector<std::string>& scenario_names);

}  // namespace sim
