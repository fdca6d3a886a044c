#pragma once

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <map>
#include <memory>
#include <utility>

#include "base/byte_range.hpp"

namespace tasuki::detail {

/// A value for each byte of a buffer, at first `T{}`. It is kept by *piece*, and neighbours with equal values
/// are one piece. A call costs the pieces that it touches, and a single piece needs no heap. Unlike Boost.ICL's
/// maps it changes a value in place, which each job on a slice does under its buffer's lock. Not thread-safe,
/// even for const calls.
template <class T>
class range_map {
 public:
  range_map() = default;
  explicit range_map(std::size_t bytes) noexcept : bytes_(bytes) {}

  [[nodiscard]] std::size_t bytes() const noexcept { return bytes_; }
  [[nodiscard]] std::size_t pieces() const noexcept { return split_ ? split_->size() : 1; }
  [[nodiscard]] bool is_all(const T& value) const noexcept { return !split_ && only_ == value; }

  /// Calls `visit(part, value)` for each piece, cut to the range, until that gives false.
  template <class Visit>
  void for_each(byte_range range, Visit visit) const {
    if (range.empty()) return;
    if (!split_) return static_cast<void>(visit(range, only_));
    for (auto at = piece_at(range.begin); at != split_->end() && at->first < range.end; ++at) {
      if (!visit(byte_range{std::max(range.begin, at->first), std::min(range.end, at->second.end)},
                 std::as_const(at->second.value)))
        return;
    }
  }

  /// Calls `change(piece, value)` for up to `most` of the pieces that the range touches. It cuts none, so it is
  /// for changes that are right for a whole piece.
  template <class Change>
  void revise(byte_range range, Change change, std::size_t most = SIZE_MAX) {
    if (range.empty()) return;
    if (!split_) return change(byte_range{0, bytes_}, only_);
    auto at = piece_at(range.begin);
    for (; at != split_->end() && at->first < range.end && most-- != 0; at = join_to_previous(at))
      change(byte_range{at->first, at->second.end}, at->second.value);
    if (at != split_->end()) join_to_previous(at);
    if (split_->size() != 1) return;
    only_ = std::move(split_->begin()->second.value);
    split_.reset();
  }

  /// Calls `change(value)` for just the bytes of the range.
  template <class Change>
  void update(byte_range range, Change change) {
    if (range.empty()) return;
    cut_at(range.end);  // first, since that leaves `recent_` at or just before the range
    cut_at(range.begin);
    revise(range, [&](byte_range /*piece*/, T& value) { change(value); });
  }

  void set(byte_range range, const T& value) {
    bool differs = false;
    for_each(range, [&](byte_range /*part*/, const T& known) { return !(differs = known != value); });
    if (differs) update(range, [&](T& known) { known = value; });
  }

 private:
  struct piece {
    std::size_t end;
    T value;
  };
  using by_begin = std::map<std::size_t, piece>;
  using iterator = typename by_begin::iterator;

  /// The steps of one call ask about the same bytes again and again, and a large tree is cold.
  [[nodiscard]] iterator piece_at(std::size_t byte) const {
    if (byte == recent_->second.end && byte != bytes_) ++recent_;
    if (byte < recent_->first || byte >= recent_->second.end) recent_ = std::prev(split_->upper_bound(byte));
    return recent_;
  }

  void cut_at(std::size_t byte) {
    if (byte == 0 || byte >= bytes_) return;
    if (!split_) {
      split_ = std::make_unique<by_begin>(by_begin{{0, {bytes_, only_}}});
      recent_ = split_->begin();
    }
    const auto spanning = piece_at(byte);
    if (spanning->first == byte) return;
    split_->emplace_hint(std::next(spanning), byte, spanning->second);
    spanning->second.end = byte;
  }

  /// Gives the piece after it.
  iterator join_to_previous(iterator at) {
    if (at == split_->begin() || std::prev(at)->second.value != at->second.value) return std::next(at);
    recent_ = std::prev(at);
    recent_->second.end = at->second.end;
    return split_->erase(at);
  }

  std::size_t bytes_ = all_bytes.end;
  T only_{};  // unless it is split
  std::unique_ptr<by_begin> split_;
  mutable iterator recent_{};  // a piece of `split_`, if there is that
};

}  // namespace tasuki::detail
