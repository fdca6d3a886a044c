#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "symbols.hpp"

namespace tasuki::race {

/// Findings that the user does not want to hear of.
class suppressions {
 public:
  static constexpr std::size_t max_file_bytes = std::size_t{1} << 20;

  /// Throws `std::runtime_error`, which names the file and the line.
  void read(const std::filesystem::path& file);

  /// Counts a match too.
  bool match(const json& finding);

  /// Each rule, with how many findings it has matched.
  [[nodiscard]] json tally() const;

 private:
  struct rule {
    std::string kind;
    std::string pattern;
    std::size_t matches = 0;
  };

  std::vector<rule> rules_;
};

}  // namespace tasuki::race
