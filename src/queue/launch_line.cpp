#include "queue/launch_line.hpp"

#include <algorithm>
#include <iterator>
#include <mutex>
#include <utility>

#include "queue/batcher.hpp"
#include "queue/batches.hpp"
#include "queue/endings.hpp"
#include "queue/engine.hpp"
#include "queue/progress.hpp"
#include "queue/transfers.hpp"

namespace tasuki::detail {
namespace {

/// More threads than this in the driver only slow each other.
constexpr std::size_t max_turns = 3;

/// Whether it can go on any lane, and take others on its own, without anybody waiting for unrelated work.
bool can_start_at_once(task& job) {
  mark_set earlier;
  earlier.add({job.taken_lane->index(), job.taken_lane->recorded()});
  add_marks_of_after(job, earlier);
  add_predecessors(job, earlier);
  return std::ranges::all_of(
      earlier, [&](mark each) { return job.runtime->lanes.of(each).has_reached(each.sequence()); });
}

}  // namespace

void launch_line::launch(task& job) {
  make_room_for_results(job);
  if (!job.may_wait || job.level == priority::urgent || !can_start_at_once(job))
    return carry(job, {&job}, false);
  if (std::vector<task_ptr> jobs = await_turn(job); !jobs.empty()) return carry(job, std::move(jobs), true);
  if (lane* const unused = std::exchange(job.taken_lane, nullptr)) job.runtime->lanes.give_back(*unused);
}

/// Gives the jobs to take, or none if another thread has launched this one.
std::vector<task_ptr> launch_line::await_turn(task& job) {
  const auto await = [&](auto ready) {
    if (!spin_until(clock::now() + job.runtime->settings.spin, ready)) job.changed.wait_until(never, ready);
  };
  const auto was_taken_along = [&] { return job.position.load() || job.finished.load(); };
  std::unique_lock lock(guard_);
  if (turns_.load() == max_turns) {
    waiting_.emplace_back(&job);
    job.last_obstacle.store(obstacle_kind::batch, std::memory_order_relaxed);  // only for messages
    auto place = waiting_.end();
    do {
      lock.unlock();
      await([&] { return was_taken_along() || turns_.load() < max_turns; });
      if (was_taken_along()) return {};
      lock.lock();
      place = std::ranges::find(waiting_, &job);
    } while (place != waiting_.end() && turns_.load() == max_turns);
    if (place == waiting_.end()) {
      lock.unlock();
      await(was_taken_along);
      return {};
    }
    waiting_.erase(place);
  }
  ++turns_;
  const auto others = static_cast<std::ptrdiff_t>(std::min(waiting_.size(), kind_.settings.max_size - 1));
  std::vector<task_ptr> jobs;
  jobs.reserve(static_cast<std::size_t>(others) + 1);
  jobs.emplace_back(&job);
  std::move(waiting_.begin(), waiting_.begin() + others, std::back_inserter(jobs));
  waiting_.erase(waiting_.begin(), waiting_.begin() + others);
  return jobs;
}

void launch_line::end_turn() {
  std::unique_lock lock(guard_);
  --turns_;
  const task_ptr next = waiting_.empty() ? nullptr : waiting_.front();
  lock.unlock();
  if (next) next->changed.ring_all();
}

void launch_line::carry(task& own, std::vector<task_ptr> jobs, bool has_turn) {
  lane& on = *std::exchange(own.taken_lane, nullptr);
  ready_parties ready(std::next(jobs.begin()), jobs.end());
  for (const auto& passenger : ready) prefetch_to_write(passenger.get(), sizeof(task));
  const task_ptr carrier = kind_.make_carrier(own.level, batch_load::role::launched, std::move(jobs));
  carrier->taken_lane = &on;
  launch_batch(*carrier, ready);
  if (has_turn) end_turn();
  resume_all(ready);
  on.tidy();
}

}  // namespace tasuki::detail
