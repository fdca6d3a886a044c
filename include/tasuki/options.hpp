#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tasuki/detail/unique_function.hpp>

namespace tasuki {

enum class backend_kind : std::uint8_t {
  /// What `TASUKI_BACKEND` names (`cuda` or `cpu`). Without it, CUDA, or the CPU where there is no driver or
  /// no device. A GPU that is present and failing is an error.
  automatic,
  cuda,
  /// Asynchronous streams and separate "device" memory on the host, for machines with no GPU.
  cpu,
};

/// "automatic", "cuda" or "cpu".
TASUKI_EXPORT std::string_view to_string(backend_kind kind) noexcept;

/// How a runtime is set up. A value out of range makes its constructor throw `invalid_argument`.
struct options {
  backend_kind backend = backend_kind::automatic;
  int device = 0;

  /// Jobs from the queued verbs that have not ended. At least 1. Callers wait for room in turn, and each group
  /// with none pending may have one more. When the workers are this far behind, a finished job keeps its place
  /// until its callable is destroyed.
  std::size_t max_pending_jobs = 65'536;
  /// Streams for ordinary jobs, 1 to 1,024. Threads can own four fifths of them; the rest are lent per job.
  /// There are also up to four urgent streams, and six for the runtime's own use.
  std::size_t max_streams = 80;
  /// Jobs enqueued on one stream and not finished, 1 to 4,096. A batch, a replay or a body that threw counts as
  /// one. A stream has two events per job, rounded up to a power of two.
  std::size_t max_jobs_per_stream = 256;

  /// Bytes that the runtime may take from the driver, to within a few pages of 2 MiB. 0 means all of the
  /// device's memory, and half of the host's or the container's. A card that shares the host's memory gets the
  /// other half. Buffers count in steps of 256 bytes, 4 KiB for managed memory, or whole pages for a `mapped`
  /// one that is larger than a page. What lies unused between them in pages that they keep counts too, unless
  /// those are plain allocations, as managed memory is.
  std::size_t max_device_bytes = 0;
  std::size_t max_pinned_bytes = 0;
  /// Bytes that the pools take at start-up and keep. Other idle memory goes back to the driver within 5
  /// seconds.
  std::size_t reserve_device_bytes = 0;
  std::size_t reserve_pinned_bytes = 0;

  /// Threads that run the bodies of `submit`, up to 256. 0 means half of the cores, from 4 to 8.
  std::size_t dispatchers = 0;
  /// How long a waiting thread may poll before it sleeps. 0 trades latency for CPU time.
  std::chrono::microseconds spin{1000};

  /// Checking mode, for tests: see check.hpp. `TASUKI_CHECK=1` also turns it on.
  bool check = false;
  /// Turns checking on, and delays streams and threads by this seed. Where it is unset, `TASUKI_SEED` counts.
  std::optional<std::uint64_t> jitter_seed{};

  /// Normal jobs are kept off this many multiprocessors, so that urgent ones find room at once. It is rounded
  /// up to what the card allows, which on Hopper is a multiple of 8, and must leave some. At most 65,536. The
  /// constructor throws `unsupported` where the card or driver has no green contexts. On the CPU backend it has
  /// no effect.
  std::size_t urgent_multiprocessors = 0;
};

/// Where a buffer's elements live.
enum class placement : std::uint8_t {
  mirrored,  ///< A pinned and a device copy, each made and refreshed only when needed.
  device,    ///< Device memory, allocated at once. A lease is staged through the pinned pool.
  mapped,    ///< Pinned memory that kernels reach across the bus. No copies; best for a few KiB.
  managed,   ///< CUDA managed memory, prefetched at each handoff. Needs concurrent managed access.
  /// As `mirrored`, but its pages lose their device memory when that runs short, and keep their addresses. It
  /// takes its pinned copy at once, and may be larger than the device. Where the driver has no virtual memory
  /// it is never evicted.
  evictable,
};

struct buffer_options {
  /// Shown in errors, dumps and traces.
  std::string name{};
  tasuki::placement placement = tasuki::placement::mirrored;
  /// Bounds the wait for memory that dropped buffers are about to give back.
  std::optional<std::chrono::nanoseconds> timeout{};
};

struct adopt_options {
  /// Shown in errors, dumps and traces.
  std::string name{};
  /// What the memory is: `device`, `mapped` for pinned memory, or `managed`.
  tasuki::placement placement = tasuki::placement::device;
  /// Any callable, move-only ones too, or none. It is called once, on a worker, when no handle is left and the
  /// last use has ended, even by a device fault. After the runtime has gone, whoever drops the last handle
  /// calls it.
  detail::unique_function<> on_release{};
};

/// Urgent jobs pass other ready jobs and use high-priority streams. They never pass their dependencies, and
/// normal jobs and callbacks get at least one turn in nine.
enum class priority : std::uint8_t { normal, urgent };

}  // namespace tasuki
