#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

namespace filter_service {

struct arguments {
  std::size_t threads = 8;
  std::optional<std::string> input;
  std::optional<std::string> output;
  std::uint64_t samples = 16'777'216;  ///< The length of the generated signal.
  bool help = false;
};

/// The command line is wrong.
class usage_error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Throws `usage_error`. Call it once, before any thread starts: getopt keeps its state in globals.
[[nodiscard]] arguments parse_arguments(int argc, char** argv);

[[nodiscard]] std::string_view help_text() noexcept;

}  // namespace filter_service
