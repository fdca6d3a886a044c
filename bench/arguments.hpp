#pragma once

#include <iosfwd>
#include <set>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

#include "catalog.hpp"
#include "harness/compare.hpp"

namespace bench {

class usage_error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct arguments {
  catalog chosen;
  std::set<unsigned> threads;  ///< Empty for each workload's own counts.
  schedule plan;
  bool json = false;
  std::string output;  ///< Where to save the JSON, if anywhere.
  bool help = false;

  /// The thread counts at which `work` is to run.
  [[nodiscard]] std::set<unsigned> threads_for(const workload& work) const;
};

/// Reads the words after the program's name. Throws `usage_error`.
arguments parse_arguments(std::span<const std::string_view> words);

void print_help(std::ostream& out);

}  // namespace bench
