#include "sched/dispatchers.hpp"

#include <algorithm>
#include <utility>

#include "base/scope_exit.hpp"
#include "sync/polling.hpp"

namespace tasuki::detail {
namespace {

/// A dispatcher goes straight on with a job that its last one unblocked, which keeps a chain on one core and
/// one stream and saves a wake-up. That passes at most this many times what is in the queue, and only among
/// normal jobs of no group.
constexpr int max_in_a_row = 64;

constexpr std::chrono::microseconds max_search(50);

/// While this is open, the first job that the thread pushes to that queue stays with it.
struct next_job {
  const dispatchers* open_for = nullptr;
  runnable_ptr* into = nullptr;
};

}  // namespace

void dispatchers::start(std::size_t threads) {
  for (std::size_t i = 0; i != threads; ++i) threads_.emplace_back("tasuki-dispatch", [this] { serve(); });
}

void dispatchers::stop() {
  stopped_ = true;
  work_.notify_all();
  threads_.clear();
  while (queue_.pop()) {
  }
}

void dispatchers::push(runnable& ready, priority level) {
  auto& next = per_thread<next_job>();
  if (next.open_for == this && ((level == priority::normal && ready.group() == no_group) || queue_.empty())) {
    *std::exchange(next, {}).into = &ready;
    return;
  }
  queue_.push(ready, level);
  wake_one();
  // A job can end while it is being pushed, and left in the queue it would keep the runtime for ever.
  if (stopped_.load()) queue_.pop();
}

void dispatchers::wake_one() {
  if (searching_.load() == 0) work_.notify_one();
}

runnable_ptr dispatchers::pop() {
  runnable_ptr found = queue_.pop();
  const auto found_one = [&] { return (found = queue_.pop()) != nullptr; };
  if (!found) {
    const scope_exit uncount([&] { --searching_; });
    if (searching_++ == 0) spin_until(clock::now() + std::min(spin_, max_search), found_one);
  }
  if (!found) work_.wait_until(never, [&] { return found_one() || stopped_.load(); });
  // This thread may be long in a body, and others may have counted on its search.
  if (!queue_.empty()) wake_one();
  return found;
}

void dispatchers::serve() {
  while (runnable_ptr job = pop()) {
    const process::activity busy;
    if (!busy) return;
    for (int in_a_row = 1; job; ++in_a_row) {
      wake_set ready;
      job->run(ready);
      job.reset();
      if (ready.empty()) break;
      const bool may_go_on =
          ((in_a_row < max_in_a_row && queue_.is_plain()) || queue_.empty()) && !process::exiting();
      if (may_go_on) per_thread<next_job>() = {this, &job};
      wake_all(ready);
      per_thread<next_job>() = {};
    }
  }
}

}  // namespace tasuki::detail
