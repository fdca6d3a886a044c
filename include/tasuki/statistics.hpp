#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>
#include <tasuki/detail/config.hpp>
#include <vector>

namespace tasuki {

struct memory_statistics {
  std::size_t used = 0;    ///< By buffers, staging, evictable pages and graphs' own allocations.
  std::size_t peak = 0;    ///< The most that `used` has been.
  std::size_t pooled = 0;  ///< Taken from the driver: `used`, and what is idle in the pool.
  std::size_t limit = 0;
};

/// Counts since the runtime started, and its present load. The figures are not read at one instant.
struct statistics {
  std::uint64_t jobs_succeeded = 0;
  std::uint64_t jobs_failed = 0;  ///< For any reason but the next two.
  std::uint64_t jobs_cancelled = 0;
  std::uint64_t jobs_timed_out = 0;
  std::uint64_t leases = 0;
  std::uint64_t deadlocks_refused = 0;
  std::uint64_t callback_errors = 0;  ///< Exceptions that left a callback or a handler.

  std::size_t jobs_queued = 0;            ///< From `submit` and `on_host`, and not yet entered.
  std::size_t jobs_in_flight = 0;         ///< On a stream, and not yet seen to finish.
  std::chrono::nanoseconds oldest_job{};  ///< The age of the oldest unfinished job, to a few milliseconds.
  std::size_t buffers = 0;                ///< Buffers and tokens that a handle, job or lease keeps.

  std::size_t threads_blocked = 0;          ///< Asleep in a wait now.
  std::uint64_t host_waits = 0;             ///< Waits in which a thread polled or slept.
  std::chrono::nanoseconds time_blocked{};  ///< The sum of those that have ended.
  std::uint64_t event_waits = 0;            ///< Times that one stream was told to follow another.

  std::uint64_t batches = 0;  ///< Calls of a batch kind's function.
  std::uint64_t batched_jobs = 0;
  std::uint64_t graph_replays = 0;    ///< Graph bodies that a cached executable served.
  std::uint64_t graph_captures = 0;   ///< Those that had to be captured first.
  std::uint64_t graph_fallbacks = 0;  ///< Those that ran as plain launches.

  std::uint64_t uploads = 0;  ///< Copies and prefetches to the device.
  std::uint64_t downloads = 0;
  std::uint64_t bytes_uploaded = 0;
  std::uint64_t bytes_downloaded = 0;

  memory_statistics device;  ///< Managed memory counts here.
  memory_statistics pinned;
  std::uint64_t bytes_evicted = 0;  ///< Of evictable buffers, whether or not they had to be written back.
};

/// Whether the device still works. True in a condition while it does.
struct health_report {
  bool ok = true;
  std::string reason{};                       ///< The driver's words.
  std::vector<std::string> jobs_in_flight{};  ///< When the fault was seen. The culprit is among them.

  explicit operator bool() const noexcept { return ok; }
};

}  // namespace tasuki
