#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "filter.hpp"

namespace filter_service {

/// Which set of coefficients a job says that it used, and which ones its place in the order allows.
struct generations {
  std::uint64_t seen;
  std::uint64_t oldest_allowed;
  std::uint64_t newest_allowed;
};

/// Says what is wrong, unless `filtered` is exactly `window` filtered with one whole, allowed set. The
/// coefficients are derived from the generation, never read from the buffer that the job used. `window` must
/// be at least `halo` samples longer than `filtered`.
[[nodiscard]] std::optional<std::string> find_mismatch(std::span<const float> window,
                                                       std::span<const float> filtered, generations used,
                                                       tap_values values);

}  // namespace filter_service
