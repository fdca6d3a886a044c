#pragma once

#include <array>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <span>
#include <stop_token>
#include <string>

#include "file.hpp"

namespace filter_service {

/// Writes chunks in the order of their indices, whichever thread finishes first. It never seeks, so a pipe will
/// do. Thread-safe. Every member throws `std::system_error` if the file fails.
class chunk_writer {
 public:
  /// Creates or empties the file. A path such as /dev/stdout is written from where its descriptor stands.
  explicit chunk_writer(std::string path);

  /// Waits until all earlier chunks are written, then writes this one. A stop request ends the wait, since the
  /// chunk before may never come.
  void write(std::uint64_t index, std::span<const float> samples, const std::stop_token& stop);

  /// Call it last: a full disk may only show here.
  void close();

 private:
  std::condition_variable_any& turn_of(std::uint64_t index) { return turns_[index % turns_.size()]; }

  std::string path_;
  std::mutex mutex_;
  std::array<std::condition_variable_any, 256> turns_;  // with only one, each chunk would wake every thread
  file file_;
  std::uint64_t next_index_ = 0;
};

}  // namespace filter_service
