#pragma once

#include <cstddef>

#include "traffic.hpp"

namespace paged_cache {

struct arguments {
  traffic load;
  std::size_t threads = 8;
  std::size_t pages = 48;
};

/// Exits with 0 after `--help`, and with 2 after saying what is wrong with the command line.
[[nodiscard]] arguments parse_arguments(int argc, char** argv);

}  // namespace paged_cache
