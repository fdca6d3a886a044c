#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <tasuki/detail/buffer_ref.hpp>
#include <utility>

namespace tasuki {

namespace detail {
class tenant;
}

/// The limits are at least 1, and by default there are none.
struct group_options {
  /// Shown in errors and dumps.
  std::string name{};
  /// Jobs from the queued verbs that have not ended. At the limit those verbs wait, and their `try_` forms say
  /// `overloaded`.
  std::size_t max_pending = SIZE_MAX;
  /// Device jobs that are enqueued and not finished. A batch counts once. The others stay on the host, where
  /// they can expire or be cancelled. At the limit `launch` waits, and `try_launch` says `overloaded`.
  std::size_t max_in_flight = SIZE_MAX;
};

/// Counts since the group was made, and its present load. The figures are not read at one instant.
struct group_statistics {
  std::uint64_t jobs_succeeded = 0;
  std::uint64_t jobs_failed = 0;  ///< For any reason but the next two.
  std::uint64_t jobs_cancelled = 0;
  std::uint64_t jobs_timed_out = 0;
  std::uint64_t calls_overloaded = 0;  ///< Those of a `try_` verb that said `overloaded`.
  std::uint64_t calls_timed_out = 0;   ///< Those that threw `timed_out`, and so made no job or lease.

  std::size_t pending = 0;  ///< These two are what the limits bound.
  std::size_t in_flight = 0;

  /// From a call until its body or lease began, or it timed out, for the last 1,024 calls. Time on the device
  /// is not included.
  std::chrono::nanoseconds wait_median{};
  std::chrono::nanoseconds wait_p99{};
};

/// A tenant, or a class of work: `rt.with(reads(frame)).group(tenant).submit(body)`. It has limits and figures
/// of its own. Wherever calls wait for something that they share, groups take turns, and one with nothing
/// pending gets a job in even when the runtime's queue is full. Calls without a group count as one more.
///
/// A group changes no dependencies: a job that it holds back keeps its place on its buffers.
///
/// A copyable, thread-safe handle, from `runtime::make_group`. It may be dropped while it has jobs, and may
/// outlive the runtime. No member blocks.
class TASUKI_EXPORT group {
 public:
  /// An empty handle. Using it throws `invalid_argument`.
  group() noexcept = default;

  [[nodiscard]] group_statistics stats() const;

  explicit operator bool() const noexcept { return state_ != nullptr; }

 private:
  friend detail::internals;
  explicit group(std::shared_ptr<detail::tenant> state) noexcept : state_(std::move(state)) {}

  std::shared_ptr<detail::tenant> state_;
};

}  // namespace tasuki
