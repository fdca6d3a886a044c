#pragma once

// The table in which one launch of a kernel notes the bytes that it touches. On the device, a header is
// followed by `capacity` entries, and those by twice as many slots. A second kernel then moves the entries to
// the host, behind a `result`, and leaves the table empty.

#include <cstddef>
#include <cstdint>

namespace tasuki::race::table {

enum class access : std::uint8_t {
  read,
  write,
  flag_load,  ///< Volatile or atomic, as is `flag_store`.
  flag_store,
  exchange,   ///< An atomic operation whose result is used.
  reduction,  ///< One whose result is not.
};
inline constexpr unsigned access_bits = 3;

inline constexpr unsigned page_bits = 12;
inline constexpr std::size_t page_bytes = std::size_t{1} << page_bits;
inline constexpr std::size_t instruction_bytes = 16;

// NOLINTBEGIN(modernize-avoid-c-arrays): std::array is not for device code

/// The bytes of one page that were touched in one way.
struct entry {
  std::uint64_t key;  ///< The page's number, and below it the access.
  std::uint64_t bits[page_bytes / 64];
};

/// Which instructions of the kernel are flag loads, flag stores or reductions. Those of a longer kernel share
/// bits, which can only hide a race.
struct marks {
  static constexpr std::size_t count = 1 << 15;

  std::uint64_t code;  ///< Its address, or 0 if none is marked.
  std::uint32_t bits[count / 32];
};

// NOLINTEND(modernize-avoid-c-arrays)

struct setup {
  std::uint64_t capacity;
  marks marked;
};

struct header {
  setup given;
  std::uint32_t entries;  ///< It may pass the capacity.
  std::uint32_t had_system_atomic;
  std::uint64_t blocks_done;
};

struct result {
  setup given;  ///< On its way to the device.
  std::uint32_t entries;
  std::uint32_t had_system_atomic;
  std::uint64_t done;  ///< Set last.
};

/// A slot of the hash table is a key, and below it one more than its entry's index.
inline constexpr unsigned index_bits = 20;
inline constexpr std::uint64_t no_room = (std::uint64_t{1} << index_bits) - 1;

}  // namespace tasuki::race::table
