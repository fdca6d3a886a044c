#pragma once

// Every choice of a schedule comes from here. The standard distributions differ between libraries, and so would
// the digests.

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>

namespace sim {

/// A hash of both numbers, by SplitMix64's finaliser.
constexpr std::uint64_t mix(std::uint64_t first, std::uint64_t second) noexcept {
  std::uint64_t bits = ((first + 1) * 0x9e3779b97f4a7c15) + second;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

/// Set to the seed when a schedule begins.
inline std::uint64_t chance_state = 0;

inline std::size_t below(std::size_t end) noexcept { return mix(chance_state++, 2) % end; }
inline std::size_t between(std::size_t least, std::size_t most) noexcept {
  return least + below(most - least + 1);
}
inline bool percent(std::size_t chance) noexcept { return below(100) < chance; }

template <class T>
T one_of(std::initializer_list<T> choices) noexcept {
  return std::data(choices)[below(choices.size())];
}

}  // namespace sim
