#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <span>

#include "filter.hpp"
#include "signal_source.hpp"

namespace filter_service {

/// Samples in every chunk but the last.
inline constexpr std::size_t chunk_size = 65'536;
inline constexpr std::size_t window_size = chunk_size + halo;

struct chunk {
  std::uint64_t index;
  std::size_t size;  ///< 1 to `chunk_size`.
};

/// Cuts a signal into overlapping windows. It reads straight through, so a pipe will do. Thread-safe.
class chunk_reader {
 public:
  /// Reads the first samples, so that an empty or unreadable input throws here.
  explicit chunk_reader(signal_source source);

  /// Fills `window`, of `window_size` samples, with the next chunk and its halo, and with zeros beyond the
  /// signal's ends. Gives nothing once the signal has ended. Blocks and throws as the source does.
  [[nodiscard]] std::optional<chunk> next(std::span<float> window);

 private:
  std::mutex mutex_;
  signal_source source_;
  std::array<float, halo> overlap_{};  // the end of one window, which is the start of the next
  std::size_t read_ahead_;             // samples in the second half of `overlap_` that are not padding
  std::uint64_t next_index_ = 0;
};

}  // namespace filter_service
