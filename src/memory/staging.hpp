#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "base/range_index.hpp"
#include "memory/heap.hpp"

namespace tasuki::detail {

class staging_set;

/// The host's copy of one range of a `device` buffer, shared by the leases on exactly that range.
class staging_area : public std::enable_shared_from_this<staging_area> {
 public:
  staging_area(std::shared_ptr<staging_set> set, heap& memory, byte_range covered, std::size_t skewed_by,
               std::uint64_t number) noexcept;
  staging_area(const staging_area&) = delete;
  staging_area& operator=(const staging_area&) = delete;
  ~staging_area();

  /// Where that byte of the buffer is.
  [[nodiscard]] std::byte* at(std::size_t byte) const noexcept {
    return pinned.data() + skew + (byte - range.begin);
  }

  /// Zeroes it unless it is current. Needs the storage locked.
  void scrub() const noexcept;

  const byte_range range;
  const std::size_t skew;  ///< Unused bytes before the first.
  region pinned;
  bool current = false;  ///< Guarded by the storage.

 private:
  std::shared_ptr<staging_set> set_;
  std::uint64_t number_;
};
using staging_ptr = std::shared_ptr<staging_area>;

/// One buffer's staging areas. Its members need the storage locked, but an area may go on any thread.
class staging_set : public std::enable_shared_from_this<staging_set> {
 public:
  [[nodiscard]] bool empty();

  /// The area with just that range and skew, which is made if there is none.
  staging_ptr area_for(byte_range range, std::size_t skew, heap& memory);

  [[nodiscard]] std::vector<staging_ptr> areas_over(byte_range range);

  /// The range has been written, so no area on it is current but perhaps that one.
  void invalidate(byte_range range, const staging_area* except);

 private:
  friend staging_area;

  spin_lock guard_;
  range_index<staging_area> areas_ TASUKI_GUARDED_BY(guard_);
  std::uint64_t last_number_ TASUKI_GUARDED_BY(guard_) = 0;
};

}  // namespace tasuki::detail
