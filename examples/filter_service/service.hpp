#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <tasuki/runtime.hpp>

#include "chunk_reader.hpp"
#include "chunk_writer.hpp"
#include "filter.hpp"

namespace filter_service {

struct report {
  std::uint64_t samples;
  std::uint64_t chunks_checked;
  std::uint64_t replacements;
  std::chrono::duration<double> elapsed;
};

/// Filters all of `input` on `threads` producers, while one more thread keeps replacing the coefficients.
/// `output` may be null. Stops and throws at the first mismatch or other failure.
[[nodiscard]] report filter_signal(tasuki::runtime& rt, std::size_t threads, tap_values values,
                                   chunk_reader& input, chunk_writer* output);

}  // namespace filter_service
