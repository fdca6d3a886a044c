#pragma once

#include <string>
#include <vector>

#include "scenarios.hpp"

namespace stress {

struct command {
  std::string program;
  std::vector<const scenario*> chosen{};
  std::vector<std::size_t> thread_counts{8};
  plan common{};
  bool list = false;
};

/// Ends the program after `--help` or a wrong command line.
command parse_command(int argc, char** argv);

}  // namespace stress
