#pragma once

#include <boost/container/static_vector.hpp>

#include "base/function_ref.hpp"
#include "base/range_map.hpp"
#include "order/fence.hpp"

namespace tasuki::detail {

/// Whether a fence is known to have happened. It asks no driver.
using done_test = function_ref<bool, fence>;

/// Where the device work on each byte of a buffer ends. It forgets what has happened as it goes, so its size
/// follows the work in flight. Not thread-safe.
///
/// Most buffers have a few ranges in flight, and to cut and join a tree for those costs as much as the rest of
/// a job. So fences stay in a short list until that is full, or a call takes in only a part of one of its
/// ranges.
class fence_map {
 public:
  explicit fence_map(std::size_t bytes = all_bytes.end) noexcept : fences_(bytes) {}

  [[nodiscard]] bool empty() const noexcept { return few_.empty() && fences_.is_all({}); }

  void add(byte_range range, fence added);

  /// Leaves only this fence on the range, or none.
  void replace(byte_range range, fence only = {});

  /// Adds the unfinished fences on the range. True if all its bytes have the same.
  bool collect(byte_range range, fence_set& into, done_test is_done);

  /// The same without forgetting any, unless a sweep is due. Then it gives false.
  [[nodiscard]] bool peek(byte_range range, fence_set& into) const;

 private:
  struct listed {
    byte_range range;
    fence end;
  };

  void note_growth(std::size_t pieces_before) noexcept;
  void add_to_tree(byte_range range, fence added);
  void move_to_tree();

  boost::container::static_vector<listed, 4> few_;  // empty unless the tree is
  range_map<fence_set> fences_;
  std::size_t swept_to_ = 0;
  std::size_t to_sweep_ = 0;  // pieces
};

}  // namespace tasuki::detail
