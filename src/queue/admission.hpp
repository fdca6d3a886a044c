#pragma once

#include <atomic>
#include <cstdint>

#include "base/sync.hpp"

namespace tasuki::detail {

/// Counts what a shutdown must wait for: calls in progress, jobs, copies and callbacks. It is open, then closed
/// to new calls, then stopped once nothing is left and the service threads may go.
class alignas(cache_line) admission {
 public:
  [[nodiscard]] std::uint64_t next_id() noexcept { return ++last_id_; }

  /// For a new call.
  [[nodiscard]] bool enter() noexcept { return enter_unless(closed_bit); }
  /// For work that something accepted earlier gives rise to.
  [[nodiscard]] bool extend() noexcept { return enter_unless(stopped_bit); }
  /// For work that needs no service thread, or whose maker is itself still counted.
  void add() noexcept { ++word_; }

  void leave() noexcept {
    if ((--word_ & ~stopped_bit) == closed_bit) emptied.ring_all();
  }

  void close() noexcept { word_ |= closed_bit; }
  /// Succeeds only when closed and empty.
  [[nodiscard]] bool stop() noexcept {
    std::uint64_t expected = closed_bit;
    return word_.compare_exchange_strong(expected, closed_bit | stopped_bit);
  }

  [[nodiscard]] bool closed() const noexcept { return (word_.load() & closed_bit) != 0; }
  [[nodiscard]] bool empty() const noexcept { return (word_.load() & ~(closed_bit | stopped_bit)) == 0; }

  bell emptied;

 private:
  static constexpr std::uint64_t closed_bit = std::uint64_t{1} << 63;
  static constexpr std::uint64_t stopped_bit = std::uint64_t{1} << 62;

  bool enter_unless(std::uint64_t bit) noexcept {
    // Looking first keeps a stream of refused calls from holding the count above zero.
    if ((word_.load() & bit) != 0) return false;
    if ((word_++ & bit) == 0) return true;
    leave();
    return false;
  }

  std::atomic<std::uint64_t> word_{0};
  std::atomic<std::uint64_t> last_id_{0};
};

}  // namespace tasuki::detail
