#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace tasuki::detail {

/// Bytes [begin, end) of a buffer.
struct byte_range {
  std::size_t begin = 0;
  std::size_t end = 0;

  [[nodiscard]] std::size_t size() const noexcept { return end - begin; }
  [[nodiscard]] bool empty() const noexcept { return begin == end; }
  [[nodiscard]] bool overlaps(byte_range other) const noexcept {
    return std::max(begin, other.begin) < std::min(end, other.end);
  }
  [[nodiscard]] bool contains(byte_range other) const noexcept {
    return begin <= other.begin && other.end <= end;
  }
  friend bool operator==(byte_range, byte_range) = default;
};

inline constexpr byte_range all_bytes{0, SIZE_MAX};

}  // namespace tasuki::detail
