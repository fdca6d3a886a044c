#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace tasuki::race {

struct ending {
  int status = 0;          ///< As from `wait`.
  bool left_some = false;  ///< A signal ended the wait for processes that outlived the program.
};

/// Runs a program with those variables added to its environment, and passes on the signals that ask it to stop.
/// It waits for all the program's descendants, and calls `meanwhile` ten times a second. Throws
/// `std::runtime_error` if it cannot start.
ending run_program(const std::vector<std::string>& words,
                   const std::vector<std::pair<std::string, std::string>>& variables,
                   const std::function<void()>& meanwhile);

/// What a program prints. Nothing if it cannot start.
std::optional<std::string> output_of(const std::vector<std::string>& words);

/// Ends this process in the way that the wait status tells of.
[[noreturn]] void end_like(int status);

}  // namespace tasuki::race
