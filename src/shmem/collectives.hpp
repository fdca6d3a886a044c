#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <source_location>
#include <string>
#include <tasuki/runtime.hpp>
#include <vector>

#include "shmem/fabric.hpp"

namespace tasuki::detail {

enum class collective : std::uint8_t { join, make_buffer, open, close, barrier, leave };

/// A public call, for messages.
struct call_site {
  const char* name;
  std::source_location where;

  [[nodiscard]] error failure(errc code, const std::string& text) const;
};

/// A note's `second`, from a process whose own part of the call has failed.
inline constexpr std::uint64_t failed_here = UINT64_MAX;

/// Throws `dependency_failed` if a note says that.
void check_none_failed(const std::vector<note>& notes, const char* what, const call_site& call);

/// How the processes of a world meet: each posts a note to all, and polls until it has one from each.
/// NVSHMEM's own barrier would spin on the GPU for ever if one of them had died, and could not tell that two
/// are in different calls.
///
/// It has a small runtime of its own, so that it never queues behind the application's jobs and outlasts their
/// runtime's `shutdown`. Thread-safe.
class collectives {
 public:
  /// Starts the fabric, as `on_fabric` runs it.
  collectives(std::shared_ptr<fabric> to_start, const options& device, std::chrono::nanoseconds limit,
              const call_site& call);

  /// The right to `exchange`, as a lease so that the deadlock check sees it.
  [[nodiscard]] host_lease<void> take_turn(const call_site& call);

  /// Gives every process's note, by rank. If they are in different calls it throws `invalid_argument`, and the
  /// world goes on. After any other error the world is broken.
  std::vector<note> exchange(const call_site& call, collective step, std::uint64_t first = 0,
                             std::uint64_t second = 0);

  /// Runs a blocking call of the fabric. Those cannot be interrupted, so at the time limit it is left behind,
  /// with the thread and runtime that it is on, and the world is broken.
  void on_fabric(const call_site& call, std::function<void(fabric&)> work);

  /// This process's. After an error the world is broken.
  atomic_routes find_routes(const call_site& call);

  /// For an end that all have agreed on. The world counts as broken afterwards.
  void dissolve() noexcept { broken_ = true; }
  /// Breaks the world, and tells the others without waiting for them.
  void quit() noexcept;
  [[nodiscard]] bool is_whole() const noexcept { return !broken_.load(); }
  /// Throws `shut_down` if the world is broken.
  void check_whole(const call_site& call) const;

  [[nodiscard]] const fabric::identity& self() const noexcept { return self_; }

  const std::shared_ptr<fabric> link;
  const std::chrono::nanoseconds timeout;

 private:
  void post(std::size_t row, const note& mine);
  std::vector<note> await_round(const call_site& call, std::uint64_t round);

  std::shared_ptr<runtime> own_;
  token turn_;
  fabric::identity self_{};
  buffer<note> board_;
  std::atomic<std::uint64_t> rounds_done_{0};  // changed only during a turn
  std::atomic<bool> broken_{false};
};

}  // namespace tasuki::detail
