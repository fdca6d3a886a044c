#pragma once

#include <climits>
#include <cstddef>
#include <cstdint>
#include <filesystem>

namespace tasuki::detail {

/// What this process's control groups allow, in either version of their files.
struct container_limits {
  /// `root` stands for "/". Whatever cannot be read is no limit.
  static container_limits read(const std::filesystem::path& root);

  /// Of this process, as they were at the first call.
  static const container_limits& own();

  std::size_t memory_bytes = SIZE_MAX;
  unsigned cores = UINT_MAX;  ///< Its share of CPU time, rounded up.
};

}  // namespace tasuki::detail
