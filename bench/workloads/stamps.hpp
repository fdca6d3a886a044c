#pragma once

// The host's side of checking large arrays. Only every `stride`th word counts, the last of each stride.

#include <cstddef>
#include <span>

#include "gpu/kernels.hpp"

namespace bench {

/// Writes the stamps of `seed`, and gives their checksum.
word write_stamps(std::span<word> data, std::size_t stride, word seed);

/// Throws `wrong_result` unless `data` holds the stamps of `seed`.
void verify_stamps(std::span<const word> data, std::size_t stride, word seed);

/// Throws `wrong_result` unless `sums` are what `launch_checksum` leaves for that checksum and salt.
void verify_checksum(std::span<const word> sums, word checksum, word salt);

}  // namespace bench
