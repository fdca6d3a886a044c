#pragma once

#include <algorithm>
#include <boost/container/small_vector.hpp>
#include <compare>
#include <cstddef>
#include <cstdint>

namespace tasuki::detail {

/// A place in a stream: the slot, and how many events it had recorded by then. Later fences on a slot imply
/// earlier ones, so "same stream", "already waited for" and "already done" are integer comparisons.
class fence {
 public:
  constexpr fence() noexcept = default;
  constexpr fence(std::size_t slot, std::uint64_t sequence) noexcept : bits_(sequence << slot_bits | slot) {}

  explicit operator bool() const noexcept { return bits_ != 0; }
  /// On one slot, the later fence is the greater.
  auto operator<=>(const fence&) const noexcept = default;
  [[nodiscard]] std::size_t slot() const noexcept { return bits_ & ((1U << slot_bits) - 1); }
  /// Counts from 1.
  [[nodiscard]] std::uint64_t sequence() const noexcept { return bits_ >> slot_bits; }

 private:
  static constexpr unsigned slot_bits = 11;  // the other 53 last 285 years at a million jobs a second
  std::uint64_t bits_ = 0;
};

/// The latest fence of each of some streams.
class fence_set {  // NOLINT(bugprone-exception-escape): moving a small_vector allocates nothing
 public:
  void add(fence added) {
    if (!added) return;
    for (fence& each : fences_) {
      if (each.slot() != added.slot()) [[unlikely]]
        continue;
      if (each < added) [[likely]]
        each = added;
      return;
    }
    fences_.push_back(added);
  }

  void add(const fence_set& other) {
    for (const fence each : other) add(each);
  }

  template <class Predicate>
  void erase_if(Predicate predicate) {
    fences_.erase(std::remove_if(fences_.begin(), fences_.end(), predicate), fences_.end());
  }

  bool operator==(const fence_set& other) const noexcept {
    const auto is_in_other = [&](fence each) { return std::ranges::find(other, each) != other.end(); };
    return fences_.size() == other.fences_.size() && std::ranges::all_of(fences_, is_in_other);
  }

  void clear() noexcept { fences_.clear(); }
  [[nodiscard]] bool empty() const noexcept { return fences_.empty(); }
  [[nodiscard]] const fence* begin() const noexcept { return fences_.data(); }
  [[nodiscard]] const fence* end() const noexcept { return fences_.data() + fences_.size(); }

 private:
  boost::container::small_vector<fence, 4> fences_;
};

}  // namespace tasuki::detail
