#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/byte_range.hpp"

namespace tasuki::race {

using detail::byte_range;

/// An exact set of addresses. Memory is taken in *lines* of 64 bytes, and neighbouring lines with the same
/// pattern are one run, so that every other element of a large array costs no more than the whole of it.
class byte_set {
 public:
  static constexpr std::size_t line_bytes = 64;

  struct run {
    byte_range lines;       ///< Whole ones.
    std::uint64_t pattern;  ///< Bit n stands for byte n of each.
  };

  /// Takes bytes in any order, and more than once.
  class builder {
   public:
    void add(byte_range bytes);
    void add_line(std::size_t address, std::uint64_t pattern);
    void add(const byte_set& other);
    [[nodiscard]] byte_set finish();

   private:
    std::vector<run> runs_;
  };

  byte_set() = default;
  explicit byte_set(byte_range bytes);

  [[nodiscard]] bool empty() const noexcept { return runs_.empty(); }
  [[nodiscard]] const std::vector<run>& runs() const noexcept { return runs_; }
  /// How many bytes it has.
  [[nodiscard]] std::size_t size() const noexcept;
  /// From its first byte to its last.
  [[nodiscard]] byte_range extent() const noexcept;

  [[nodiscard]] bool meets(const byte_set& other) const;
  [[nodiscard]] byte_set operator&(const byte_set& other) const;
  [[nodiscard]] byte_set operator|(const byte_set& other) const;
  [[nodiscard]] byte_set operator-(const byte_set& other) const;

 private:
  /// Calls `visit(lines, own pattern, the other's)` wherever both have a run, until that gives false.
  template <class Visit>
  void for_each_shared(const byte_set& other, Visit visit) const;

  std::vector<run> runs_;  // in order, apart, and with no empty pattern
};

}  // namespace tasuki::race
