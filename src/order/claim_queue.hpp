#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "base/range_index.hpp"
#include "order/claim.hpp"

namespace tasuki::detail {

/// The claims on one buffer, and which earlier one each conflicts with. Not thread-safe.
///
/// Whole claims stand in a list, where a neighbour gives the answer, so a buffer that is never sliced searches
/// nothing. The others are indexed by their ranges.
class claim_queue {
 public:
  /// Which claims to list.
  struct filter {
    byte_range range = all_bytes;  ///< Void claims count as part of `all_bytes` alone.
    std::uint64_t before = UINT64_MAX;
    std::size_t most = SIZE_MAX;
  };

  [[nodiscard]] std::size_t size() const noexcept { return size_; }

  /// A blocker for a claim that is about to be added, or null if it conflicts with none.
  [[nodiscard]] claim* blocker_of_new(claim& added) noexcept {
    if (size_ == 0) [[likely]]
      return nullptr;
    return find_blocker(added, UINT64_MAX, whole_.empty() ? nullptr : &whole_.back());
  }

  void add(claim& added);

  /// Gives what `find_blocker` needs for those that it blocked.
  [[nodiscard]] claim* remove(claim& ended) noexcept;

  /// An earlier claim that it conflicts with, or null. `whole_before` is a whole claim such that it conflicts
  /// with no later one before its own place, or null if it conflicts with no whole claim.
  ///
  /// It takes the newest and the frontmost by turns. One of those tends to end last, so a claim is seldom
  /// looked at often.
  [[nodiscard]] claim* find_blocker(claim& waiting, std::uint64_t place, claim* whole_before) const noexcept;

  [[nodiscard]] bool has_any_before(byte_range range, std::uint64_t place) const noexcept;

  /// In the order of their places. If there are more than `most`, older whole claims and lower ranges come
  /// first.
  [[nodiscard]] std::vector<const claim*> list(const filter& wanted) const;

 private:
  void add_part(claim& added);
  void remove_part(claim& ended) noexcept;
  [[nodiscard]] claim* find_part(byte_range range, bool writes, std::uint64_t before,
                                 bool from_front) const noexcept;

  std::size_t size_ = 0;
  claim_list<in_queue> whole_;
  claim_list<in_queue> void_;
  range_index<claim> writing_;  // by the span of their writes
  range_index<claim> reading_;  // by their whole range, if they have a read
};

}  // namespace tasuki::detail
