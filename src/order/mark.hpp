#pragma once

#include <algorithm>
#include <boost/container/small_vector.hpp>
#include <compare>
#include <cstddef>
#include <cstdint>

namespace tasuki::detail {

/// A place in a stream: the lane, and how many events it had recorded by then. Later marks on a lane imply
/// earlier ones, so "same stream", "already waited for" and "already done" are integer comparisons.
class mark {
 public:
  constexpr mark() noexcept = default;
  constexpr mark(std::size_t lane, std::uint64_t sequence) noexcept : bits_(sequence << lane_bits | lane) {}

  explicit operator bool() const noexcept { return bits_ != 0; }
  /// On one lane, the later mark is the greater.
  auto operator<=>(const mark&) const noexcept = default;
  [[nodiscard]] std::size_t lane() const noexcept { return bits_ & ((1U << lane_bits) - 1); }
  /// Counts from 1.
  [[nodiscard]] std::uint64_t sequence() const noexcept { return bits_ >> lane_bits; }

 private:
  static constexpr unsigned lane_bits = 11;  // the other 53 last 285 years at a million jobs a second
  std::uint64_t bits_ = 0;
};

/// The latest mark of each of some lanes.
class mark_set {  // NOLINT(bugprone-exception-escape): moving a small_vector allocates nothing
 public:
  void add(mark added) {
    if (!added) return;
    for (mark& each : marks_) {
      if (each.lane() != added.lane()) [[unlikely]]
        continue;
      if (each < added) [[likely]]
        each = added;
      return;
    }
    marks_.push_back(added);
  }

  void add(const mark_set& other) {
    for (const mark each : other) add(each);
  }

  template <class Predicate>
  void erase_if(Predicate predicate) {
    marks_.erase(std::remove_if(marks_.begin(), marks_.end(), predicate), marks_.end());
  }

  void clear() noexcept { marks_.clear(); }
  [[nodiscard]] bool empty() const noexcept { return marks_.empty(); }
  [[nodiscard]] const mark* begin() const noexcept { return marks_.data(); }
  [[nodiscard]] const mark* end() const noexcept { return marks_.data() + marks_.size(); }

 private:
  boost::container::small_vector<mark, 4> marks_;
};

}  // namespace tasuki::detail
