#pragma once

#include <boost/container/small_vector.hpp>
#include <span>
#include <utility>

#include "memory/tracked_buffer.hpp"

namespace tasuki::detail {

using region_list = boost::container::small_vector<region*, 4>;

/// The memory that one call must have before it runs. It is all on one side.
struct memory_needs {  // NOLINT(bugprone-exception-escape): moving a small_vector allocates nothing
  /// For work on that side. Throws `unsupported` for a buffer that the host may not reach.
  static memory_needs of(std::span<buffer_claim> claims, side where);

  /// For a buffer that has just been made.
  static memory_needs at_birth(storage& data);

  /// Those that are not allocated yet.
  [[nodiscard]] region_list missing() const;
  [[nodiscard]] std::size_t missing_bytes() const;

  /// A buffer's own memory, where that was missing.
  boost::container::small_vector<std::pair<const storage*, region*>, 4> homes;
  /// Other calls may share these.
  boost::container::small_vector<std::pair<buffer_claim*, staging_ptr>, 2> staging;
  /// Device bytes that regions must leave for evictable pages. A call waits for those apart from all else.
  std::size_t page_bytes = 0;
};

/// Stands for a buffer's own memory among the keys of staging areas, none of which is empty.
inline staging_key key_of_home(const storage& data) noexcept { return {&data, 0, 0, 0}; }

}  // namespace tasuki::detail
