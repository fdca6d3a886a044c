#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <tasuki/detail/config.hpp>

namespace tasuki::detail {

/// Where each block of a kernel writes `value` as the last thing that it does, unless `words` is null.
struct end_signal {
  std::uint64_t* words = nullptr;
  std::uint64_t value = 0;

  /// For the CPU backend, in the stead of so many blocks.
  void raise(std::size_t blocks) const noexcept {
    for (std::size_t i = 0; i != blocks; ++i) std::atomic_ref(words[i]).store(value);
  }
};

}  // namespace tasuki::detail
