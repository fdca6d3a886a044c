#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "order/resource.hpp"

namespace tasuki::detail {

/// A copy of some of a buffer's queue, which gives the claims on any range as a few lists. The lists are
/// shared, so a graph that is built on them has about as many edges as claims, however their ranges overlap.
/// Not thread-safe.
///
/// It is a segment tree over the ends of the ranges. A buffer that is never sliced has just the root.
class claim_tree {
 public:
  /// In the order of their places.
  explicit claim_tree(std::vector<resource::entry> claims);

  struct use {
    const resource::entry* user;
    bool writes;
  };
  /// In the order of their places.
  using use_list = std::vector<use>;

  /// Together these lists hold all the uses that overlap the range, and no others.
  [[nodiscard]] std::vector<const use_list*> lists_on(byte_range range) const;

 private:
  struct node {
    use_list covering;  // all of its bytes, but not all of its parent's
    use_list inside;    // those, and the same of all nodes below
  };

  /// Visits the nodes that the range touches, down to those that it covers.
  void descend(byte_range range, const std::function<void(std::size_t index, bool covered)>& visit) const;

  std::vector<resource::entry> claims_;
  std::vector<std::size_t> borders_;
  std::vector<node> nodes_;
};

}  // namespace tasuki::detail
