#pragma once

// What every job would otherwise change in one place is kept several times over, and each core or thread uses
// its own.

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "sync/system.hpp"

namespace tasuki::detail {

inline constexpr std::size_t stripes = 16;

inline std::size_t own_stripe() noexcept { return own_core() % stripes; }

/// A count that only grows. A `read` lies between its values at the start and at the end of that call.
class counter {
 public:
  void add(std::uint64_t amount = 1) noexcept { parts_[own_stripe()].value += amount; }

  /// For a caller that knows a number of its own, which saves asking for its core.
  void add_one_for(std::size_t own_number) noexcept { ++parts_[own_number % stripes].value; }

  [[nodiscard]] std::uint64_t read() const noexcept {
    std::uint64_t total = 0;
    for (const part& each : parts_) total += each.value.load();
    return total;
  }

 private:
  struct alignas(cache_line) part {
    atomic<std::uint64_t> value{0};
  };
  std::array<part, stripes> parts_;
};

/// Hands out references to one object, from reference counts of their own.
template <class T>
class shares {
 public:
  shares() noexcept = default;
  explicit shares(const std::shared_ptr<T>& whole) {
    for (auto& each : parts_) each = {std::make_shared<apart>(whole), whole.get()};
  }

  [[nodiscard]] std::shared_ptr<T> take() const noexcept { return parts_[own_stripe()]; }

 private:
  struct alignas(cache_line) apart {
    std::shared_ptr<T> kept;
  };
  std::array<std::shared_ptr<T>, stripes> parts_;
};

}  // namespace tasuki::detail
