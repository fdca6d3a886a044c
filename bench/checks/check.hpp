#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "harness/compare.hpp"

namespace bench {

/// One line of the table of checks.
struct finding {
  std::string measured;
  std::string target;
  std::optional<bool> met;  ///< Empty where this system cannot tell.
  std::string details;
};

/// A property of tasuki with a target of its own, rather than a ratio to hand-written code.
struct check {
  std::string_view name;
  std::string_view summary;
  std::vector<finding> (*run)(const schedule& plan);
};

std::vector<finding> check_waiting(const schedule& plan);
std::vector<finding> check_idle(const schedule& plan);
std::vector<finding> check_memory(const schedule& plan);
std::vector<finding> check_scaling(const schedule& plan);

}  // namespace bench
