#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

#include "base/sync.hpp"

namespace tasuki::detail {

/// Counts what a shutdown must wait for: calls in progress, jobs, copies and callbacks. It is open, then closed
/// to new calls, then stopped once nothing is left and the service threads may go.
class alignas(cache_line) admission {
 public:
  /// For a new call. Gives it a number for messages, which wraps around.
  [[nodiscard]] std::optional<std::uint32_t> enter() noexcept { return enter_unless(closed_bit, one_call + 1); }
  /// For work that something accepted earlier gives rise to.
  [[nodiscard]] bool extend() noexcept { return enter_unless(stopped_bit, 1).has_value(); }
  /// For work that needs no service thread, or whose maker is itself still counted.
  void add() noexcept { ++word_; }

  void leave(std::uint64_t count = 1) noexcept {
    const std::uint64_t now = word_ -= count;
    if ((now & (closed_bit | count_mask)) == closed_bit) emptied.ring_all();
  }

  void close() noexcept {
    word_ |= closed_bit;
    closed_ = true;
  }
  /// Succeeds only when empty.
  [[nodiscard]] bool stop() noexcept {
    std::uint64_t expected = word_.load() & ~count_mask;
    return word_.compare_exchange_strong(expected, expected | stopped_bit);
  }

  [[nodiscard]] bool closed() const noexcept { return closed_.load(); }
  [[nodiscard]] bool empty() const noexcept { return (word_.load() & count_mask) == 0; }

  bell emptied;

 private:
  // One word, so that a call costs one locked instruction: the calls so far, the two flags, and the count.
  static constexpr std::uint64_t one_call = std::uint64_t{1} << 32;
  static constexpr std::uint64_t closed_bit = one_call / 2;
  static constexpr std::uint64_t stopped_bit = one_call / 4;
  static constexpr std::uint64_t count_mask = stopped_bit - 1;

  std::optional<std::uint32_t> enter_unless(std::uint64_t bit, std::uint64_t amount) noexcept {
    // Looking first keeps a stream of refused calls from holding the count above zero.
    if (closed() && (word_.load() & bit) != 0) return std::nullopt;
    const std::uint64_t now = word_ += amount;
    if ((now & bit) == 0) return static_cast<std::uint32_t>(now / one_call);
    leave();
    return std::nullopt;
  }

  std::atomic<bool> closed_{false};  // a copy of the bit, on a line that is not for ever changing
  alignas(cache_line) std::atomic<std::uint64_t> word_{0};
};

}  // namespace tasuki::detail
