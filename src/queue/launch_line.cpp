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
  const bool may_share = job.may_wait && job.level == priority::normal && kind_.settings.max_size > 1;
  if (!may_share || !can_start_at_once(job)) return carry(job, {&job}, false);
  if (std::vector<task_ptr> jobs = await_turn(job); !jobs.empty()) return carry(job, std::move(jobs), true);
  if (lane* const unused = std::exchange(job.taken_lane, nullptr)) job.runtime->lanes.give_back(*unused);
}

/// Gives the jobs to take, or none if another thread has launched this one. At the job's time limit it takes a
/// turn beyond the number.
std::vector<task_ptr> launch_line::await_turn(task& job) {
  const auto await = [&](time_point deadline, auto ready) {
    return spin_until(std::min(deadline, clock::now() + job.runtime->settings.spin), ready) ||
           job.changed.wait_until(deadline, ready);
  };
  const auto was_launched = [&] { return job.position.load() || job.finished.load(); };
  const auto has_free_turn = [&] { return turns_.load() < max_turns; };

  std::unique_lock lock(guard_);
  for (bool in_time = true, is_back = false; in_time && !has_free_turn(); is_back = true) {
    waiting_.emplace(is_back ? waiting_.begin() : waiting_.end(), &job);
    job.last_obstacle.store(obstacle_kind::batch, std::memory_order_relaxed);  // only for messages
    lock.unlock();
    in_time = await(job.deadline, [&] { return was_launched() || has_free_turn(); });
    if (was_launched()) return {};
    lock.lock();
    if (std::erase(waiting_, &job) == 0) {
      lock.unlock();
      await(never, was_launched);
      return {};
    }
  }
  ++turns_;
  const auto others = static_cast<std::ptrdiff_t>(std::min(waiting_.size(), kind_.settings.max_size - 1));
  std::vector<task_ptr> jobs;
  jobs.reserve(static_cast<std::size_t>(others) + 1);
  jobs.emplace_back(&job);
  std::move(waiting_.begin(), waiting_.begin() + others, std::back_inserter(jobs));
  waiting_.erase(waiting_.begin(), waiting_.begin() + others);
  ring_next(std::move(lock));
  return jobs;
}

void launch_line::end_turn() {
  std::unique_lock lock(guard_);
  --turns_;
  ring_next(std::move(lock));
}

void launch_line::ring_next(std::unique_lock<mutex> lock) {
  const task_ptr next = waiting_.empty() || turns_.load() >= max_turns ? nullptr : waiting_.front();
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
