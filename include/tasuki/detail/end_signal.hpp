#pragma once

#include <cstdint>

namespace tasuki::detail {

/// Where each block of a kernel writes `value` as the last thing that it does, unless `words` is null.
struct end_signal {
  std::uint64_t* words = nullptr;
  std::uint64_t value = 0;
};

}  // namespace tasuki::detail
