#pragma once

#include <chrono>
#include <concepts>
#include <exception>
#include <source_location>
#include <system_error>
#include <tasuki/detail/buffer_ref.hpp>
#include <tasuki/detail/time.hpp>
#include <tasuki/detail/unique_function.hpp>
#include <utility>

namespace tasuki {

namespace detail {
class task;
}

/// A handle to accepted work. It keeps the outcome for ever, also after its runtime has gone, and holds no
/// buffers once the work has ended. Dropping it neither waits nor cancels. An error that nobody has got from
/// `wait`, `status`, `exception` or `then` goes to `runtime::on_unseen_failure` when the last handle has gone.
///
/// Copies name the same job; any thread may call the const members at once. On an empty handle they throw
/// `invalid_argument`, and in a forked child `forked`.
class TASUKI_EXPORT job {
 public:
  job() noexcept = default;
  job(const job& other) noexcept;
  job(job&& other) noexcept : state_(std::exchange(other.state_, nullptr)) {}
  job& operator=(job other) noexcept {
    std::swap(state_, other.state_);
    return *this;
  }
  ~job();

  explicit operator bool() const noexcept { return state_ != nullptr; }

  /// Blocks until the job has ended and its callable is destroyed, then throws the job's error if it has one.
  /// Throws `would_deadlock` if that can never happen, and `unsupported` inside a body.
  void wait(std::source_location where = std::source_location::current()) const;

  /// As `wait`, but gives false when the time is up. The job goes on.
  template <class Rep, class Period>
  [[nodiscard]] bool wait_for(std::chrono::duration<Rep, Period> limit,
                              std::source_location where = std::source_location::current()) const {
    return wait_before(detail::deadline_after(detail::saturate(limit)), where);
  }

  /// Whether the job has ended, well or badly. Never waits for it.
  [[nodiscard]] bool done() const;

  /// `errc::pending` until the end; then empty, or the job's error.
  [[nodiscard]] std::error_code status() const;

  /// The `tasuki::error` that `wait` would throw. Null until the end, and after success.
  [[nodiscard]] std::exception_ptr exception() const;

  /// True if this call ended the job with `cancelled`, so that its body will never run. False if the body has
  /// been entered or the job had ended: work on the GPU runs on. It may wait for a driver call, which a stop
  /// token does not.
  bool cancel() const;  // NOLINT(modernize-use-nodiscard): cancelling without looking is common

  /// Calls `f(status())` once when the job has ended, on a worker thread and never inside `then`. The callback
  /// may use the whole API but `shutdown`. Its exception goes to `runtime::on_unseen_failure`. No limit bounds
  /// the callbacks that wait for a worker.
  ///
  /// A lease in the callback joins the order only then. To read a buffer before its next use, queue `on_host`.
  template <std::invocable<std::error_code> F>
  void then(F&& f) const {
    detail::refuse_null(f, "then");
    add_callback({std::in_place, std::forward<F>(f)}, true);
  }

 private:
  friend detail::internals;
  explicit job(detail::task* adopted) noexcept : state_(adopted) {}

  [[nodiscard]] bool wait_before(std::chrono::steady_clock::time_point deadline,
                                 std::source_location where) const;
  void add_callback(detail::unique_function<std::error_code> callback, bool reads_error) const;

  detail::task* state_ = nullptr;
};

template <class F>
void detail::internals::when_ended(const job& watched, F f) {
  watched.add_callback({std::in_place, [f = std::move(f)](std::error_code) mutable { f(); }}, false);
}

}  // namespace tasuki
