#include "chunk_reader.hpp"

#include <algorithm>
#include <utility>

namespace filter_service {

chunk_reader::chunk_reader(signal_source source)
    : source_(std::move(source)), read_ahead_(source_(std::span(overlap_).last(radius))) {}

std::optional<chunk> chunk_reader::next(std::span<float> window) {
  const std::scoped_lock lock(mutex_);
  if (read_ahead_ == 0) return std::nullopt;

  std::ranges::copy(overlap_, window.begin());
  const std::size_t fresh = source_(window.subspan(halo));
  std::ranges::fill(window.subspan(halo + fresh), 0.0F);
  std::ranges::copy(window.last(halo), overlap_.begin());

  const std::size_t available = read_ahead_ + fresh;
  const std::size_t size = std::min(available, chunk_size);
  read_ahead_ = available - size;
  return chunk{.index = next_index_++, .size = size};
}

}  // namespace filter_service
