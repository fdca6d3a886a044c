#pragma once

// Host jobs and callbacks on oneTBB's workers, urgent ones first.

#include <memory>
#include <tasuki/detail/unique_function.hpp>
#include <utility>

#include "queue/engine.hpp"

namespace tasuki::detail {

/// `is_callback` makes a shutdown wait for it. What it throws is counted and dropped.
void post_work(std::shared_ptr<engine> runtime, priority level, unique_function<> work, bool is_callback);

template <class F>
void post_to_worker(std::shared_ptr<engine> runtime, priority level, F&& work) {
  post_work(std::move(runtime), level, {std::in_place, std::forward<F>(work)}, false);
}

template <class F>
void post_callback(std::shared_ptr<engine> runtime, priority level, F&& work) {
  post_work(std::move(runtime), level, {std::in_place, std::forward<F>(work)}, true);
}

}  // namespace tasuki::detail
