#pragma once

#include <cstddef>
#include <tasuki/batch.hpp>
#include <tasuki/device_span.hpp>
#include <tasuki/runtime.hpp>

#include "model.hpp"

namespace paged_cache {

/// One step of one conversation. It appends the entry of `input`, attends to all entries, and predicts a token.
struct decode_job {
  tasuki::device_span<const tasuki::device_span<const entry>> full_pages;
  tasuki::device_span<entry> last_page;
  tasuki::device_span<prediction> result;
  token input;
  std::size_t position;  ///< The number of entries so far, those of the prefix included.
};

/// A batch leaves once it has `max_size` steps, or after a short delay.
tasuki::batch_kind<decode_job> make_decoder(tasuki::runtime& rt, std::size_t max_size);

}  // namespace paged_cache
