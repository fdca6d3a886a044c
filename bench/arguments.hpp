#pragma once

#include <optional>
#include <set>
#include <string>

#include "catalog.hpp"
#include "harness/compare.hpp"

namespace bench {

struct arguments {
  catalog chosen;
  std::set<unsigned> threads;  ///< Empty for each workload's own counts.
  schedule plan;
  bool json = false;
  std::optional<std::string> output;  ///< Where to save the JSON.

  /// The thread counts at which `work` is to run.
  [[nodiscard]] std::set<unsigned> threads_for(const workload& work) const;
};

/// Ends the program after `--help` or a wrong command line.
arguments parse_arguments(int argc, char** argv);

}  // namespace bench
