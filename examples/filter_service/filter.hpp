#pragma once

// The filter's definition, which the kernels and the check share:
//
//   y[n] = h[0] x[n + radius] + h[1] x[n + radius - 1] + ... + h[tap_count - 1] x[n - radius]
//
// The sum starts at zero and goes from left to right, with every product and sum rounded to float. Each
// backend therefore gives the same bits, and the check needs no tolerance that could hide a wrong tap.

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>

namespace filter_service {

inline constexpr std::size_t radius = 16;
inline constexpr std::size_t tap_count = 2 * radius + 1;

/// A window holds a chunk's samples with `radius` more on each side.
inline constexpr std::size_t halo = 2 * radius;

/// Stands for every NaN in the output, because processors disagree about a NaN result's sign and payload.
inline constexpr float canonical_nan = std::numeric_limits<float>::quiet_NaN();

using tap_set = std::array<float, tap_count>;

/// Whether replacing the coefficients changes their values.
enum class tap_values : std::uint8_t { fixed, varying };

/// The coefficients after `generation` replacements: a triangular low-pass filter at first. Varying sets
/// differ from their neighbours in every tap, so that no mixture of them equals either.
constexpr tap_set taps_of(std::uint64_t generation, tap_values values) {
  constexpr std::size_t peak = radius + 1;
  constexpr std::uint64_t period = 251;  // a prime above tap_count
  const std::uint64_t step = values == tap_values::varying ? generation % period : 0;

  tap_set taps{};
  for (std::size_t k = 0; k != tap_count; ++k) {
    const float triangle = static_cast<float>(k < peak ? k + 1 : tap_count - k) / float{peak * peak};
    taps[k] = triangle * (1.0F + static_cast<float>(step * (k + 1) % period) / float{period});
  }
  return taps;
}

}  // namespace filter_service
