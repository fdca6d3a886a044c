#pragma once

// The seam between a world's logic and NVSHMEM, so that tests without a GPU run the logic that ships.

#include <cstddef>
#include <cstdint>
#include <tasuki/device_span.hpp>
#include <tasuki/shmem/remote_word.hpp>
#include <tasuki/stream.hpp>

namespace tasuki::detail {

/// What one process tells all the others in a collective call.
struct note {
  std::uint64_t round;  ///< Written last, and what says that the rest has arrived.
  std::uint64_t step;
  std::uint64_t first;
  std::uint64_t second;
};

/// Each process has a board with this many rows, of one note from every process.
inline constexpr std::size_t board_rows = 3;

struct atomic_order {
  atomic_kind kind;
  std::byte* word;  ///< A symmetric address.
  std::size_t bytes;
  int rank;
  std::uint64_t operand;
  std::uint64_t expected;
  std::uint64_t* fetched;
};

/// The ways in which one process's atomics can reach all the others.
struct atomic_routes {
  bool native;     ///< Its GPU performs them on their memory: it is the same card, or NVLink joins them.
  bool transport;  ///< A network transport has started, such as InfiniBand or UCX.
};

/// Notes need neither route, so a world that has none can start, and would hang or exit at its first atomic.
[[nodiscard]] constexpr bool carries_atomics(atomic_routes routes) noexcept {
  return routes.native || routes.transport;
}

/// Every call is made in a body, which has the device current, and throws `tasuki::error`.
class fabric {
 public:
  struct identity {
    int rank;
    int size;
    std::uint64_t gpu;         ///< Equal for the processes that share one.
    CUstream_st* idle_stream;  ///< Never has work, for `adopt` to follow.
  };

  fabric() = default;
  fabric(const fabric&) = delete;
  fabric& operator=(const fabric&) = delete;
  virtual ~fabric() = default;

  // These three block until every process has called them, with no time limit.
  virtual identity start() = 0;
  virtual std::byte* make_heap(std::size_t bytes) = 0;
  virtual void stop() = 0;

  /// The largest heap that each of so many processes on this GPU can have.
  virtual std::size_t largest_heap(std::size_t sharers) = 0;

  // The rest only enqueue.

  /// Completes this process's earlier remote writes, and then puts the note on every board.
  virtual void post(stream on, std::size_t row, const note& mine) = 0;
  /// Copies this process's board. A note is whole if its sender cannot be writing the next one yet.
  virtual void collect(stream on, device_span<note> into) = 0;
  /// Writes one element.
  virtual void find_routes(stream on, device_span<atomic_routes> into) = 0;
  virtual void zero(stream on, device_span<std::byte> memory) = 0;
  virtual void apply(stream on, const atomic_order& order) = 0;
};

}  // namespace tasuki::detail
