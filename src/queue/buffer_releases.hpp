#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "queue/tracked_buffer.hpp"

namespace tasuki::detail {

/// References to buffers that are dropped together. The jobs that a lane retires in one go mostly name the same
/// few, and dropping each one's would be a locked instruction.
class buffer_releases {
 public:
  static constexpr std::size_t places = 3;

  buffer_releases() = default;
  buffer_releases(const buffer_releases&) = delete;
  buffer_releases& operator=(const buffer_releases&) = delete;
  ~buffer_releases() { flush(); }

  void add(std::size_t place, tracked_buffer* buffer) noexcept {
    run& kept = runs_[place];
    if (kept.buffer != buffer) restart(kept, buffer);
    ++kept.count;
  }
  void flush() noexcept {
    for (run& each : runs_) restart(each, nullptr);
  }

 private:
  struct run {
    tracked_buffer* buffer = nullptr;
    std::uint32_t count = 0;
  };
  static void restart(run& ended, tracked_buffer* next) noexcept {
    if (ended.buffer != nullptr) ended.buffer->release(ended.count);
    ended = {next, 0};
  }

  std::array<run, places> runs_{};
};

}  // namespace tasuki::detail
