#pragma once

#include <chrono>
#include <cstdint>
#include <random>
#include <vector>

#include "backend/backend.hpp"
#include "sync/locks.hpp"

namespace tasuki::detail {

/// Chooses delays that bring out rare orders. The seed fixes the sequence of choices; which thread gets which
/// is still up to the scheduler. Thread-safe.
class jitter {
 public:
  explicit jitter(std::uint64_t seed) : random_(seed) {}

  /// How long a thread is to sleep before a backend call. Mostly zero.
  std::chrono::nanoseconds for_thread();

  /// How long a stream is to stall before its next work. Now and then the next few streams all stall, until
  /// times that are in shuffled order.
  std::chrono::nanoseconds for_stream(stream_id stream, time_point now);

 private:
  bool one_in(std::uint64_t chances) { return random_() % chances == 0; }
  std::chrono::nanoseconds up_to(std::chrono::nanoseconds most);

  mutex guard_;
  std::mt19937_64 random_;
  std::vector<time_point> releases_;  // those that no stream has been given yet
  std::vector<stream_id> stalled_;
  time_point storm_end_;
};

}  // namespace tasuki::detail
