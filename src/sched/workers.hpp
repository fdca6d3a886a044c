#pragma once

#include <functional>
#include <memory>
#include <string>
#include <tasuki/detail/unique_function.hpp>
#include <utility>

#include "base/failure.hpp"
#include "base/function_ref.hpp"
#include "sync/drain_gate.hpp"
#include "sync/ready_queue.hpp"

namespace tasuki::detail {

/// A share of a runtime.
using keepalive = std::shared_ptr<const void>;

/// One runtime's use of oneTBB's workers, which run host jobs and callbacks, urgent ones first. Thread-safe.
class workers {
 public:
  /// `on_error` hears of what a callback has thrown.
  workers(std::uint64_t runtime_number, drain_gate& gate,
          std::function<void(const failure_ptr&)> on_error) noexcept
      : runtime_number_(runtime_number), gate_(gate), on_error_(std::move(on_error)) {}

  /// For a job, whose `run` calls `serve`. `remove` is false if it is too late.
  static void post(runnable& job, priority level);
  static bool remove(runnable& job, priority level) noexcept;

  /// Calls the job's work, with this thread marked as a worker of this runtime.
  void serve(function_ref<> work) const;

  /// A shutdown waits for it. Its maker must be counted in the gate, unless nothing is to wait for it.
  template <class F>
  void post_callback(keepalive runtime, priority level, F&& work, group_id group = no_group) {
    post(*make_callback(std::move(runtime), {std::in_place, std::forward<F>(work)}, group), level);
  }

  /// The first half of that, for a caller that may want to withdraw it.
  runnable_ptr make_callback(keepalive runtime, unique_function<> work, group_id group = no_group);
  void withdraw_callback(runnable& unwanted, priority level) noexcept;

  /// Calls users' code here, and reports what it throws.
  void run_now(const unique_function<>& work);

  /// Waits until the workers that ran this runtime's work have let go of it, which is after that work has
  /// counted as ended. Otherwise one of them could be left to free the streams and pools after the destructor.
  void await_release() const;

  [[nodiscard]] std::size_t callbacks_waiting() const noexcept { return callbacks_waiting_.load(); }
  [[nodiscard]] std::string last_error();

  counter errors;

 private:
  class callback;

  const std::uint64_t runtime_number_;
  drain_gate& gate_;
  std::function<void(const failure_ptr&)> on_error_;
  atomic<std::size_t> callbacks_waiting_{0};
  mutex guard_;
  std::string last_error_ TASUKI_GUARDED_BY(guard_);
};

}  // namespace tasuki::detail
