#pragma once

#include <array>
#include <set>
#include <tasuki/error.hpp>
#include <tasuki/group.hpp>
#include <vector>

#include "sync/queue_limit.hpp"

namespace tasuki::detail {

/// What the handles and jobs of a `group` share: its limits and its figures. Thread-safe.
class tenant {
 public:
  tenant(std::uint64_t of_runtime, const group_options& checked);

  [[nodiscard]] bool limits_flight() const noexcept { return in_flight.capacity() != SIZE_MAX; }

  /// Whether its limits are such that the end of each job should be noticed promptly.
  [[nodiscard]] bool is_tight() const noexcept { return limits_flight() || pending.is_small(); }

  /// `errc{}` stands for success.
  void count_job(errc outcome) noexcept;
  void count_overload() noexcept { ++overloads_; }
  void count_late_call() noexcept { ++late_calls_; }
  void note_wait(time_point since) noexcept;
  [[nodiscard]] group_statistics statistics() const;

  // The tasks that have a place in flight, and have had to wait for a member or for memory. The other holders
  // wait only for the device, so the deadlock check needs no more. A task is removed before it goes.
  void add_stalled(waiter& holder);
  void remove_stalled(waiter& holder);
  [[nodiscard]] std::vector<waiter_ptr> stalled();

  const group_id id;
  const std::uint64_t runtime_number;
  const std::string name;
  queue_limit pending;
  queue_limit in_flight;

 private:
  atomic<std::uint64_t> succeeded_{0};
  atomic<std::uint64_t> failed_{0};
  atomic<std::uint64_t> cancelled_{0};
  atomic<std::uint64_t> timed_out_{0};
  atomic<std::uint64_t> overloads_{0};
  atomic<std::uint64_t> late_calls_{0};
  atomic<std::uint64_t> waits_{0};
  std::array<atomic<std::int64_t>, 1024> last_waits_{};  // in nanoseconds

  mutex guard_;
  std::set<waiter*> stalled_ TASUKI_GUARDED_BY(guard_);
};

}  // namespace tasuki::detail
