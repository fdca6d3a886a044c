#pragma once

#include <functional>
#include <string>
#include <vector>

namespace tasuki::race {

/// Runs a program with those variables added to its environment, passes on the signals that ask it to stop, and
/// gives its wait status. It calls `meanwhile` ten times a second. Throws `std::runtime_error` if it cannot
/// start.
int run_program(const std::vector<std::string>& words,
                const std::vector<std::pair<std::string, std::string>>& variables,
                const std::function<void()>& meanwhile);

/// What a program prints. Nothing if it cannot start.
std::string output_of(const std::vector<std::string>& words);

/// Ends this process in the way that the wait status tells of.
[[noreturn]] void end_like(int status);

}  // namespace tasuki::race
