#pragma once

// A language model with one attention head, whose weights are a hash. All its arithmetic is on integers, so
// every backend gets the same answer, in whatever order it adds.

#include <cstddef>
#include <cstdint>
#include <tasuki/device_span.hpp>  // only for TASUKI_HOST_DEVICE

namespace paged_cache {

using token = std::uint32_t;
inline constexpr token vocabulary = 50'000;

/// A vector quantised to 4 bits a component.
using packed_vector = std::uint64_t;
inline constexpr unsigned dimensions = 16;

/// From -8 to 7.
TASUKI_HOST_DEVICE constexpr int component(packed_vector vector, unsigned index) {
  return static_cast<int>((vector >> (4 * index)) & 15U) - 8;
}

/// SplitMix64's step. No two inputs give the same output.
TASUKI_HOST_DEVICE constexpr std::uint64_t scramble(std::uint64_t x) {
  x += 0x9e3779b97f4a7c15;
  x = (x ^ (x >> 30U)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27U)) * 0x94d049bb133111eb;
  return x ^ (x >> 31U);
}

TASUKI_HOST_DEVICE constexpr packed_vector query_for(token input, std::size_t position) {
  return scramble((position * vocabulary) + input);
}

/// What the cache keeps of one token.
struct entry {
  packed_vector key;
  packed_vector value;
};

TASUKI_HOST_DEVICE constexpr entry entry_for(token input, std::size_t position) {
  const packed_vector key = scramble(query_for(input, position));
  return {key, scramble(key)};
}

/// The result of one step.
struct prediction {
  token next;
  /// A hash of the attention's exact sums. A wrong entry changes it, however small that entry's weight.
  std::uint64_t digest;

  bool operator==(const prediction&) const = default;
};

/// The sums of softmax attention over some entries. They hold up to `max_entries`.
struct attention {
  static constexpr std::size_t max_entries = std::size_t{1} << 20U;

  TASUKI_HOST_DEVICE void attend(packed_vector query, entry to) {
    int score = 64 * dimensions;  // so that it ends between 0 and 2,048
    for (unsigned d = 0; d != dimensions; ++d) score += component(query, d) * component(to.key, d);
    // 2 to the power of score / 64 in fixed point, with straight lines between whole powers. At most 2^38.
    const std::int64_t weight = std::int64_t{64 + (score % 64)} << (score / 64);
    weights += weight;
    for (unsigned d = 0; d != dimensions; ++d) values[d] += weight * component(to.value, d);
  }

  TASUKI_HOST_DEVICE void merge(const attention& other) {
    weights += other.weights;
    for (unsigned d = 0; d != dimensions; ++d) values[d] += other.values[d];
  }

  [[nodiscard]] TASUKI_HOST_DEVICE prediction predict() const {
    std::uint64_t output = 0;
    std::uint64_t digest = scramble(static_cast<std::uint64_t>(weights));
    for (const std::int64_t sum : values) {
      const std::int64_t mean = sum / ((weights / 64) + 1);  // in 64ths
      output = scramble(output + static_cast<std::uint64_t>(mean));
      digest = scramble(digest + static_cast<std::uint64_t>(sum));
    }
    return {static_cast<token>(output % vocabulary), digest};
  }

  // No initialisers, which shared memory does not allow.
  std::int64_t weights;
  std::int64_t values[dimensions];  // NOLINT(modernize-avoid-c-arrays): device code cannot index a std::array
};

}  // namespace paged_cache
