#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace tasuki::race {

inline constexpr int exit_found = 66;
inline constexpr int exit_unchecked = 67;

struct command {
  std::vector<std::string> program;
  bool json = false;
  std::filesystem::path output;
  std::vector<std::filesystem::path> suppressions;
  std::filesystem::path sanitizer;
};

/// Empty after it has printed the help. Throws `std::runtime_error` for a bad command line.
std::optional<command> read_command(int count, char** words);

}  // namespace tasuki::race
