#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

namespace tasuki::detail {

/// Pinned words through which the blocks of a small `per_block` batch tell the
/// host themselves that they have ended. Reading those takes no lock in the driver, which an event query shares
/// with every launch. They are only ever a quicker yes: the work has its event too, and after a fault only that
/// answers.
class end_flags {
 public:
  static constexpr std::size_t capacity = 16;
  static constexpr std::size_t bytes = capacity * sizeof(std::uint64_t);

  /// Zeroed memory, or null for no flags.
  explicit end_flags(std::uint64_t* memory) noexcept : words_(memory) {}

  /// For the lane's taker: where a kernel of so many blocks may write its event's number, if anywhere.
  [[nodiscard]] std::uint64_t* offer(std::size_t blocks) const noexcept {
    return blocks <= capacity ? words_ : nullptr;
  }
  /// It will, as the last work before that event.
  void expect(std::uint64_t sequence, std::size_t blocks) noexcept {
    expected_ = (sequence * (capacity + 1)) + blocks;
  }

  enum class verdict : std::uint8_t { unknown, running, ended };

  [[nodiscard]] verdict about(std::uint64_t sequence) const noexcept {
    const std::uint64_t expected = expected_.load();
    if (expected / (capacity + 1) != sequence) return verdict::unknown;
    // A later kernel writes higher numbers, and begins only when this one has ended.
    const auto is_up = [&](std::uint64_t& word) { return std::atomic_ref(word).load() >= sequence; };
    return std::ranges::all_of(std::span(words_, expected % (capacity + 1)), is_up) ? verdict::ended
                                                                                    : verdict::running;
  }

 private:
  std::uint64_t* words_;
  std::atomic<std::uint64_t> expected_{0};
};

}  // namespace tasuki::detail
