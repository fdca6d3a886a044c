#include "check.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstring>
#include <iomanip>
#include <limits>
#include <sstream>

namespace filter_service {
namespace {

constexpr std::size_t block_size = 1024;  // small enough to stay in the first-level cache
using block = std::array<float, block_size>;

// One pass per tap keeps each sample's order of additions and lets the compiler vectorise across samples.
block reference(std::span<const float> window, std::size_t count, const tap_set& taps) {
  block sums{};
  for (std::size_t k = 0; k != tap_count; ++k) {
    const float tap = taps[k];
    const float* samples = &window[halo - k];
    for (std::size_t i = 0; i != count; ++i) sums[i] += tap * samples[i];
  }
  for (float& sum : sums) sum = std::isnan(sum) ? canonical_nan : sum;
  return sums;
}

std::uint32_t bits_of(float value) { return std::bit_cast<std::uint32_t>(value); }

}  // namespace

std::optional<std::string> find_mismatch(std::span<const float> window, std::span<const float> filtered,
                                         generations used, tap_values values) {
  std::ostringstream text;
  if (used.seen < used.oldest_allowed || used.seen > used.newest_allowed) {
    text << "it saw set " << used.seen << " of the coefficients, but was launched between sets "
         << used.oldest_allowed << " and " << used.newest_allowed;
    return text.str();
  }

  const tap_set taps = taps_of(used.seen, values);
  for (std::size_t start = 0; start < filtered.size(); start += block_size) {
    const auto actual = filtered.subspan(start, std::min(block_size, filtered.size() - start));
    const block expected = reference(window.subspan(start), actual.size(), taps);
    if (std::memcmp(actual.data(), expected.data(), actual.size_bytes()) == 0) continue;

    const auto [got, wanted] = std::ranges::mismatch(actual, expected, {}, bits_of, bits_of);
    text << std::setprecision(std::numeric_limits<float>::max_digits10) << "sample "
         << start + static_cast<std::size_t>(got - actual.begin()) << " is " << *got << ", but set "
         << used.seen << " of the coefficients gives " << *wanted;
    return text.str();
  }
  return std::nullopt;
}

}  // namespace filter_service
