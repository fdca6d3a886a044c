#pragma once

#include <cstddef>
#include <cstdint>

#include "sync/system.hpp"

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

  /// For the slot's taker: where a kernel of so many blocks may write its event's number, if anywhere.
  [[nodiscard]] std::uint64_t* offer(std::size_t blocks) const noexcept {
    return blocks <= capacity ? words_ : nullptr;
  }
  /// It will, as the last work before that event.
  void expect(std::uint64_t sequence, std::size_t blocks) noexcept {
    expected_ = (sequence * (capacity + 1)) + blocks;
  }

  enum class verdict : std::uint8_t { unknown, running, ended };

  [[nodiscard]] verdict about(std::uint64_t sequence) const noexcept;

 private:
  std::uint64_t* words_;
  atomic<std::uint64_t> expected_{0};
};

}  // namespace tasuki::detail
