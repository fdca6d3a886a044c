#pragma once

#include <array>
#include <cstddef>

#include "backend/backend.hpp"
#include "base/function_ref.hpp"
#include "sync/locks.hpp"

namespace tasuki::detail {

/// Makes large copies so that small ones can pass them. Thread-safe.
///
/// A copy engine stays with a stream for as long as that has a copy ready. So a large copy goes in pieces that
/// alternate between two streams, each piece waiting for the last. All large copies to one side share such a
/// *chain*, because even two of them use up the hardware's queues, and then small copies wait for whole ones.
class pacer {
 public:
  explicit pacer(backend& device);

  [[nodiscard]] bool is_large(std::size_t bytes) const noexcept { return 2 * bytes >= piece_bytes_; }

  /// Copies that one thread enqueues together, and that do not depend on each other.
  struct run {
    stream_id stream;
    /// Whether they must follow the work on that stream. It must be brief, since it holds up the whole chain.
    bool follows_stream;
    std::size_t bytes_before = 0;
  };

  /// Several copies in a row hold the engine like one. Pacing tiny ones would cost more than making them.
  [[nodiscard]] bool paces(std::size_t bytes_before, std::size_t bytes) const noexcept {
    return is_large(bytes_before + bytes) && is_large(8 * bytes);
  }
  /// Of a download.
  [[nodiscard]] std::size_t piece_bytes() const noexcept { return piece_bytes_; }

  /// Has `enqueue(stream, part)` make the copy, whole or in pieces. Later work on the run's stream follows it.
  /// If it throws, no piece is still running.
  void copy(const run& among, const copy_order& whole, side destination,
            function_ref<void, stream_id, const copy_order&> enqueue);

 private:
  struct chain {
    mutex guard;  // held across driver calls
    std::array<stream_id, 2> streams{};
    event_id last_piece = nullptr;
    event_id entry = nullptr;
    std::size_t pieces TASUKI_GUARDED_BY(guard) = 0;
  };

  backend& device_;
  const std::size_t piece_bytes_;
  std::array<chain, 2> chains_;  // by side
};

}  // namespace tasuki::detail
