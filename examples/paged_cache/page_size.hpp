#pragma once

#include <cstddef>

namespace paged_cache {

inline constexpr std::size_t page_entries = 16;

constexpr std::size_t pages_for(std::size_t entries) { return (entries + page_entries - 1) / page_entries; }

}  // namespace paged_cache
