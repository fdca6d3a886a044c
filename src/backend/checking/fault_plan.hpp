#pragma once

#include <algorithm>
#include <cstdint>
#include <set>

#include "backend/forwarding.hpp"
#include "base/failure.hpp"
#include "sync/locks.hpp"

namespace tasuki::detail {

/// Counts backend calls, and fails those that a test has asked for. Thread-safe.
class fault_plan {
 public:
  [[nodiscard]] std::uint64_t calls() {
    const lock_guard lock(guard_);
    return calls_;
  }

  void fail_once(std::uint64_t nth) {
    const lock_guard lock(guard_);
    once_.insert(from_now(nth));
  }

  void lose_device(std::uint64_t nth) {
    const lock_guard lock(guard_);
    lost_from_ = std::min(lost_from_, from_now(nth));
  }

  /// Throws `failure` if this call is to fail.
  void count(operation call) {
    const lock_guard lock(guard_);
    if (++calls_ >= lost_from_) throw failure(errc::device_lost, "check::lose_device was called");
    if (once_.erase(calls_) == 0) return;
    throw failure(call == operation::allocate ? errc::out_of_memory : errc::job_failed,
                  "check::fail_call was called");
  }

 private:
  [[nodiscard]] std::uint64_t from_now(std::uint64_t nth) const noexcept {
    return calls_ + std::min(nth, UINT64_MAX - calls_);
  }

  mutex guard_;
  std::uint64_t calls_ = 0;
  std::uint64_t lost_from_ = UINT64_MAX;
  std::set<std::uint64_t> once_;
};

}  // namespace tasuki::detail
