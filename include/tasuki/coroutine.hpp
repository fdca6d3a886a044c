#pragma once

// `co_await` on a job or a lease, for any coroutine type that accepts a standard awaiter.
//
// An *executor* here is a callable, which may be move-only. It is called once, on a worker, with a copyable
// `void()` function that resumes the coroutine. It may queue that function or call it, but must not wait for
// another thread to run it. If it throws or drops the function, the coroutine stays suspended.
//
// A suspended coroutine may be destroyed, though not while another thread runs that function. Its executor is
// then not called, and a function that is already queued does nothing. The job goes on.
//
// Both resuming and destroying wait for a worker that is calling or destroying the executor, so the event loop
// may be destroyed as soon as its coroutines have ended. Do neither under a lock that the executor takes.

#include <tasuki/detail/config.hpp>
// That comes first, or <coroutine> would have an error of its own below C++20.
#include <concepts>
#include <coroutine>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <source_location>
#include <tasuki/detail/null_function.hpp>
#include <tasuki/job.hpp>
#include <tasuki/request.hpp>
#include <tuple>
#include <utility>
#include <vector>

namespace tasuki {

namespace detail {

/// What a suspended coroutine shares with the worker that will wake it.
struct suspension {
  std::recursive_mutex guard;         // recursive, for an executor that resumes on the spot
  std::coroutine_handle<> coroutine;  // null once it is resumed or destroyed

  std::coroutine_handle<> take() {
    const std::lock_guard lock(guard);
    return std::exchange(coroutine, nullptr);
  }
};

struct resumer {
  std::shared_ptr<suspension> state;

  void operator()() const {
    if (const std::coroutine_handle<> coroutine = state->take()) coroutine.resume();
  }
};

template <class Executor>
class [[nodiscard]] job_awaiter {
 public:
  job_awaiter(job awaited, Executor executor) : job_(std::move(awaited)), executor_(std::move(executor)) {}
  job_awaiter(job_awaiter&&) = default;  // NOLINT(performance-noexcept-move-constructor): as the executor's
  ~job_awaiter() {
    if (state_) state_->take();
  }

  /// Never, so that where the coroutine goes on does not depend on a race.
  [[nodiscard]] bool await_ready() const noexcept { return false; }

  void await_suspend(std::coroutine_handle<> coroutine) {
    state_ = std::make_shared<suspension>();
    state_->coroutine = coroutine;
    const job awaited = job_;  // this awaiter may be gone before `then` returns
    internals::when_ended(awaited, [this, state = state_] {
      const std::lock_guard lock(state->guard);
      if (!state->coroutine) return;  // and `this` is gone
      // It may own a part of the loop, so it must end under the lock; and resuming on the spot destroys `this`.
      Executor executor = std::move(executor_);
      static_cast<void>(executor(resumer{state}));
    });
  }

  void await_resume() {
    if (const std::exception_ptr failure = job_.exception()) std::rethrow_exception(failure);
  }

 private:
  job job_;
  Executor executor_;
  std::shared_ptr<suspension> state_;
};

/// Leases on their way to a coroutine, which may be gone before it has them.
template <class Leases>
class lease_parcel {
 public:
  explicit lease_parcel(Leases granted) : leases_(std::move(granted)) {}
  lease_parcel(lease_parcel&&) noexcept = default;
  ~lease_parcel() { abandon(leases_); }

  Leases take() { return std::move(leases_); }

 private:
  template <class T>
  static void abandon(const host_lease<T>& lease) noexcept {
    internals::of(lease).abandon();
  }
  template <class T>
  static void abandon(const std::vector<T>& range) noexcept {
    for (const T& each : range) abandon(each);
  }
  template <class... Parts>
  static void abandon(const std::tuple<Parts...>& parts) noexcept {
    std::apply([](const Parts&... each) { (abandon(each), ...); }, parts);
  }

  Leases leases_;
};

template <class Leases>
using lease_slot = std::optional<lease_parcel<Leases>>;

template <class Executor, class Leases>
class [[nodiscard]] lease_awaiter : public job_awaiter<Executor> {
 public:
  lease_awaiter(job granting, Executor executor, std::shared_ptr<lease_slot<Leases>> slot)
      : job_awaiter<Executor>(std::move(granting), std::move(executor)), slot_(std::move(slot)) {}

  Leases await_resume() {
    job_awaiter<Executor>::await_resume();
    return (*slot_)->take();
  }

 private:
  std::shared_ptr<lease_slot<Leases>> slot_;
};

}  // namespace detail

/// `co_await async_wait(job, executor)` is `job.wait()` for a coroutine: it goes on through the executor when
/// the job has ended, even if it had already, and then throws the job's error if it has one. An empty handle
/// throws `invalid_argument` without suspending. Await the result once; it is not thread-safe.
template <std::invocable<detail::resumer> Executor>
[[nodiscard]] auto async_wait(job awaited, Executor executor) {
  detail::refuse_null(executor, "async_wait");
  return detail::job_awaiter<Executor>(std::move(awaited), std::move(executor));
}

/// `co_await async_lease(request, executor)` is `request.lease()` for a coroutine. The leases are detached, so
/// they may be held across other suspensions, and no deadlock through them is refused.
///
/// The call takes its place in the order at once and never waits: it throws `overloaded` if the queue is full,
/// and whatever else `try_lease_then` refuses with. Later errors, such as `timed_out`, are thrown on resuming,
/// and mark only what the request `overwrites`. Await the result once; it is not thread-safe. If it or its
/// coroutine is destroyed first, the leases end as soon as they are granted, and mark what they overwrite.
template <class... Accesses, std::invocable<detail::resumer> Executor>
[[nodiscard]] auto async_lease(request<Accesses...> wanted, Executor executor,
                               std::source_location where = std::source_location::current()) {
  detail::refuse_null(executor, "async_lease", where);
  using leases = typename request<Accesses...>::leases;
  auto slot = std::make_shared<detail::lease_slot<leases>>();
  // Only the awaiter owns the slot, so that the leases end with it rather than stay in a stopped loop's queue.
  const auto deliver = [weak = std::weak_ptr(slot)](leases granted) {
    detail::lease_parcel parcel(std::move(granted));
    if (const auto kept = weak.lock()) kept->emplace(std::move(parcel));
  };
  job granting = wanted.droppable().try_lease_then(deliver, where).value();
  return detail::lease_awaiter<Executor, leases>(std::move(granting), std::move(executor), std::move(slot));
}

}  // namespace tasuki
