#pragma once

// Which copies and fills make the host wait, by "API synchronization behavior" in CUDA's manuals. Where they
// leave it open and the driver does wait, so do we: a program that counts on that does not fail.

#include <cstdint>
#include <optional>

#include "race/events.hpp"

namespace tasuki::race {

enum class blocking : std::uint8_t {
  none,
  earlier_work,  ///< What the stream had before, but not the copy itself.
  all,
};

/// With no kind, the memory is pageable.
using memory_place = std::optional<memory_kind>;

constexpr bool is_device(memory_place at) { return at && *at < memory_kind::pinned; }

constexpr blocking copy_blocks(memory_place to, memory_place from, bool async) {
  const bool managed = to == memory_kind::managed || from == memory_kind::managed;
  if (!to) return blocking::all;
  if (!is_device(to) && !is_device(from) && !managed) return blocking::all;
  if (async) return blocking::none;
  if (is_device(to) && is_device(from)) return blocking::none;
  // It returns once the source is staged, and the data may still be on its way.
  return is_device(to) && !from ? blocking::earlier_work : blocking::all;
}

constexpr blocking fill_blocks(memory_place target, bool async) {
  return async || is_device(target) ? blocking::none : blocking::all;
}

}  // namespace tasuki::race
