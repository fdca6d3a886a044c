#pragma once

#include <cstdint>
#include <memory>
#include <tasuki/detail/unique_function.hpp>

#include "base/failure.hpp"
#include "sched/workers.hpp"

namespace tasuki::detail {

/// Tells the application of failures that it can no longer ask about. Thread-safe.
class unseen_failures {
 public:
  using handler = unique_function<const error&>;

  /// `keep_runtime` is called only for work that the gate counts.
  unseen_failures(drain_gate& gate, workers& pool, std::function<keepalive()> keep_runtime) noexcept
      : gate_(gate), workers_(pool), keep_runtime_(std::move(keep_runtime)) {}

  unseen_failures(const unseen_failures&) = delete;
  unseen_failures& operator=(const unseen_failures&) = delete;
  /// Handles that outlive the `runtime` may have added to the count.
  ~unseen_failures() { print_left_out(); }

  void set_handler(handler replacement);

  /// Has a worker call the handler or print a line, and a shutdown waits for that. Once the runtime has stopped
  /// or the process is exiting, it prints here.
  void report(const failure_ptr& cause) noexcept;

  /// For `exit`: prints the reports that no worker has begun.
  static void print_undelivered() noexcept;

  /// Says how many lines the rate has held back since the last one.
  void print_left_out() noexcept;

 private:
  bool may_print() noexcept;
  std::shared_ptr<const handler> current_handler();

  drain_gate& gate_;
  workers& workers_;
  std::function<keepalive()> keep_runtime_;
  mutex guard_;
  std::shared_ptr<const handler> handler_ TASUKI_GUARDED_BY(guard_);
  time_point paid_until_ TASUKI_GUARDED_BY(guard_);  // each line costs a second, and a few may be owed
  std::uint64_t left_out_ TASUKI_GUARDED_BY(guard_) = 0;
};

}  // namespace tasuki::detail
