#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>

namespace filter_service {

struct arguments {
  std::size_t threads = 8;
  std::optional<std::string> input;
  std::optional<std::string> output;
  std::uint64_t samples = 16'777'216;  ///< The length of the generated signal.
  std::string help;                    ///< If it was asked for.
};

/// The command line is wrong.
class usage_error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Throws `usage_error`.
[[nodiscard]] arguments parse_arguments(int argc, char** argv);

}  // namespace filter_service
