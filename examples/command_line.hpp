#pragma once

// Checks that the programs' command lines share.

#include <CLI/CLI.hpp>
#include <charconv>
#include <cstdint>
#include <string>

namespace command_line {

/// For `transform`. CLI11 alone would read 010 as octal, and -1 as a large number.
inline CLI::Validator whole_number(std::uint64_t least, std::uint64_t most) {
  const std::string range = std::to_string(least) + " to " + std::to_string(most);
  const auto check = [=](std::string& text) -> std::string {
    std::uint64_t value = 0;
    const char* const end = text.data() + text.size();
    const auto [stop, failure] = std::from_chars(text.data(), end, value);
    if (failure != std::errc{} || stop != end || value < least || value > most)
      return "'" + text + "' is not a whole number from " + range;
    text = std::to_string(value);
    return {};
  };
  return {check, range};
}

/// Where the path is missing, CLI11 takes the next option for it.
inline CLI::Validator path() {
  return {[](const std::string& text) { return text.starts_with("--") ? "no path before " + text : ""; },
          "PATH"};
}

}  // namespace command_line
