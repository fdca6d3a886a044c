#include "queue/timers.hpp"

#include <algorithm>
#include <mutex>

#include "queue/deadlock.hpp"
#include "queue/endings.hpp"
#include "queue/engine.hpp"

namespace tasuki::detail {
namespace {

constexpr std::chrono::milliseconds first_review(2);
constexpr std::chrono::milliseconds longest_review(100);

}  // namespace

void timers::start() {
  thread_ = service_thread("tasuki-timer", [this] { run(); });
}

void timers::stop() {
  stopped_ = true;
  changed_.ring_one();
  thread_.join();
}

/// Needs the guard.
void timers::wake_by(time_point time) {
  if (time >= wake_at_.load()) return;
  wake_at_ = time;
  changed_.ring_one();
}

void timers::add(task& job) {
  if (job.deadline == never) return;
  const std::lock_guard lock(guard_);
  deadlines_.emplace(job.deadline, &job);
  wake_by(job.deadline);
}

void timers::remove(task& job) {
  if (job.deadline == never) return;
  const std::lock_guard lock(guard_);
  deadlines_.erase({job.deadline, &job});
}

void timers::call_at(time_point time, std::function<void()> call) {
  const std::lock_guard lock(guard_);
  wake_by(calls_.emplace(early_ ? time_point{} : time, std::move(call))->first);
}

void timers::call_early() {
  std::unique_lock lock(guard_);
  early_ = true;
  auto waiting = std::exchange(calls_, {});
  lock.unlock();
  for (auto& [time, call] : waiting) call();
}

void timers::review_memory() {
  const std::lock_guard lock(guard_);
  review_period_ = first_review;
  next_review_ = std::min(next_review_, clock::now() + review_period_);
  wake_by(next_review_);
}

void timers::expire_due() {
  for (;;) {
    task_ptr due;
    {
      const std::lock_guard lock(guard_);
      if (deadlines_.empty() || deadlines_.begin()->first > clock::now()) return;
      due = deadlines_.extract(deadlines_.begin()).value().second;
    }
    doom(*due, errc::timed_out);
  }
}

void timers::call_due() {
  for (;;) {
    std::unique_lock lock(guard_);
    if (calls_.empty() || calls_.begin()->first > clock::now()) return;
    const auto due = calls_.extract(calls_.begin());
    lock.unlock();
    due.mapped()();
  }
}

void timers::review_if_due() {
  if (const std::lock_guard lock(guard_); clock::now() < next_review_) return;
  engine_.spares.clear();
  // The newest go first, and only a share of them, since what they let go of may be enough for the rest.
  const std::vector<task_ptr> stuck = jobs_stuck_on_memory(engine_);
  std::for_each_n(stuck.rbegin(), (stuck.size() + 7) / 8,
                  [](const task_ptr& job) { doom(*job, errc::out_of_memory); });

  const std::lock_guard lock(guard_);
  review_period_ = stuck.empty() ? std::min<clock::duration>(2 * review_period_, longest_review) : first_review;
  next_review_ = engine_.memory_waits.empty() ? never : clock::now() + review_period_;
}

void timers::run() {
  while (!stopped_.load()) {
    {
      const process::activity busy;
      if (!busy) return;
      expire_due();
      call_due();
      review_if_due();
    }
    time_point until;
    {
      const std::lock_guard lock(guard_);
      until = deadlines_.empty() ? next_review_ : std::min(next_review_, deadlines_.begin()->first);
      if (!calls_.empty()) until = std::min(until, calls_.begin()->first);
      wake_at_ = until;
    }
    changed_.wait_until(until, [&] { return stopped_.load() || wake_at_.load() != until; });
  }
}

}  // namespace tasuki::detail
