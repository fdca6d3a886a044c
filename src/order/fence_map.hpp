#pragma once

#include "base/function_ref.hpp"
#include "base/range_map.hpp"
#include "order/fence.hpp"

namespace tasuki::detail {

/// Whether a fence is known to have happened. It asks no driver.
using done_test = function_ref<bool, fence>;

/// Where the device work on each byte of a buffer ends. It forgets what has happened as it goes, so its size
/// follows the work in flight. Not thread-safe.
class fence_map {
 public:
  explicit fence_map(std::size_t bytes = all_bytes.end) noexcept : fences_(bytes) {}

  [[nodiscard]] bool empty() const noexcept { return fences_.is_all({}); }

  void add(byte_range range, fence added);

  /// Leaves only this fence on the range, or none.
  void replace(byte_range range, fence only = {});

  /// Adds the unfinished fences on the range. True if all its bytes have the same.
  bool collect(byte_range range, fence_set& into, done_test is_done);

  /// The same without forgetting any, unless a sweep is due. Then it gives false.
  [[nodiscard]] bool peek(byte_range range, fence_set& into) const;

 private:
  void note_growth(std::size_t pieces_before) noexcept;

  range_map<fence_set> fences_;
  std::size_t swept_to_ = 0;
  std::size_t to_sweep_ = 0;  // pieces
};

}  // namespace tasuki::detail
