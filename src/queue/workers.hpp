#pragma once

// Host jobs and callbacks on oneTBB's workers, urgent ones first.

#include <memory>
#include <tasuki/detail/unique_function.hpp>
#include <utility>

#include "queue/engine.hpp"

namespace tasuki::detail {

/// `is_callback` makes a shutdown wait for it. What it throws is an unseen failure.
void post_work(std::shared_ptr<engine> runtime, priority level, unique_function<> work, bool is_callback);

template <class F>
void post_to_worker(std::shared_ptr<engine> runtime, priority level, F&& work) {
  post_work(std::move(runtime), level, {std::in_place, std::forward<F>(work)}, false);
}

template <class F>
void post_callback(std::shared_ptr<engine> runtime, priority level, F&& work) {
  post_work(std::move(runtime), level, {std::in_place, std::forward<F>(work)}, true);
}

/// Waits until the workers that ran this runtime's work have let go of it, which is after that work has counted
/// as ended. Otherwise one of them could be left to free the streams and pools after the destructor.
void wait_for_workers(const engine& runtime);

/// For users' code that must run when the last reference to something goes, which can be on any thread and
/// under any lock. It runs on a worker, or here once the runtime has stopped, and not at all after `fork` or
/// `exit`.
void clean_up(const std::shared_ptr<engine>& runtime, unique_function<> work) noexcept;

/// Shares an object with a member `runtime`, and has `clean_up` destroy it.
template <class T>
std::shared_ptr<T> share_with_clean_up(T* made) {
  return {made, [](T* unused) {
            if (process::forked()) return;
            const std::shared_ptr<engine> runtime = unused->runtime;
            clean_up(runtime, {std::in_place, [last = std::unique_ptr<T>(unused)]() mutable { last.reset(); }});
          }};
}

}  // namespace tasuki::detail
