#include "inspect/memory_review.hpp"

#include <algorithm>

#include "inspect/deadlock.hpp"
#include "sched/endings.hpp"

namespace tasuki::detail {
namespace {

constexpr std::chrono::milliseconds first_review(2);
constexpr std::chrono::milliseconds longest_review(100);

/// A look costs more the more buffers there are, so the next waits this many times as long, up to the longest
/// period.
constexpr int time_per_look = 20;

}  // namespace

void memory_review::plan(duration period) {
  period_ = period;
  const time_point when = std::max(clock::now() + period, not_before_);
  if (when >= next_.first) return;
  runtime_.chores.cancel(next_);
  next_ = runtime_.chores.call_at(when, [this] { look(); });
}

void memory_review::look_soon() {
  const lock_guard lock(guard_);
  plan(first_review);
}

void memory_review::look() {
  const time_point began = clock::now();
  runtime_.spares.clear();
  const std::vector<task_ptr> stuck = deadlock::jobs_stuck_on_memory(runtime_);
  const time_point ended = clock::now();
  // The newest go first, and only a share of them, since what they let go of may be enough for the rest.
  std::for_each_n(stuck.rbegin(), (stuck.size() + 7) / 8,
                  [](const task_ptr& job) { abort_task(*job, errc::out_of_memory); });

  const lock_guard lock(guard_);
  runtime_.chores.cancel(std::exchange(next_, {never, 0}));
  not_before_ =
      stuck.empty() ? ended + std::min<duration>(time_per_look * (ended - began), longest_review) : ended;
  if (!runtime_.memory_waits.empty())
    plan(stuck.empty() ? std::min<duration>(2 * period_, longest_review) : first_review);
}

}  // namespace tasuki::detail
