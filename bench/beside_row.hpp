#pragma once

#include <string_view>

#include "beside/measure.hpp"
#include "beside/scenario.hpp"

namespace bench {

/// What one kind of request gave beside one load.
struct beside_row {
  std::string_view workload_name;
  const scenario* what;
  request_kind request;
  beside_figures with_tasuki;
  beside_figures naive;

  [[nodiscard]] double load_ratio() const { return with_tasuki.load_per_second / naive.load_per_second; }
  [[nodiscard]] bool misses_floor() const;
};

}  // namespace bench
