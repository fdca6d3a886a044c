#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <utility>

#include "base/byte_range.hpp"
#include "base/failure.hpp"
#include "base/function_ref.hpp"

namespace tasuki::detail {

/// Which bytes of a buffer a failure has left unusable and why, as seen from each place in its order. Not
/// thread-safe.
///
/// A job can die while earlier calls on its bytes have yet to run. Those must not see its mark, and later calls
/// must, without waiting for it. So a change is *deferred*: it is kept with its place, until no earlier claim
/// on those bytes is left.
class failure_map {
 public:
  failure_map() noexcept;
  failure_map(const failure_map&) = delete;
  failure_map& operator=(const failure_map&) = delete;
  ~failure_map();

  [[nodiscard]] bool empty() const noexcept { return ranges_ == nullptr; }

  /// Marks the range, or with a null cause clears it. Bytes that are marked already keep their first cause.
  void change(byte_range range, std::uint64_t place, const failure_ptr& cause);

  /// The cause for some byte of the range after the changes before that place, or null.
  [[nodiscard]] failure_ptr find(byte_range range, std::uint64_t before) const;

  /// The first bytes that have a mark which is not deferred, and its cause. That is null if there are none.
  [[nodiscard]] std::pair<byte_range, failure_ptr> first_marked() const;

  /// Whether a claim on some of those bytes has a place before that one.
  using claim_test = function_ref<bool, byte_range, std::uint64_t>;

  /// Stops deferring the changes on this range that come after no claim.
  void settle(byte_range range, claim_test has_claim_before);

  /// Whether enough changes have come to pay for a `merge` with that many claims.
  [[nodiscard]] bool is_worth_merging(std::size_t claims) const noexcept;

  /// Merges the changes that have none of these sorted places between them. So jobs that keep expiring behind a
  /// stuck lease do not pile up.
  void merge(std::span<const std::uint64_t> claims);

 private:
  struct ranges;
  std::unique_ptr<ranges> ranges_;
};

}  // namespace tasuki::detail
