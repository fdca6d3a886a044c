#include "queue/batcher.hpp"

#include <algorithm>
#include <mutex>
#include <utility>

#include "queue/engine.hpp"

namespace tasuki::detail {
namespace {

/// Enough for one batch to upload, one to compute and one to download while the next is launched.
constexpr std::size_t max_on_device = 4;

/// Getting this many jobs ready takes a dispatcher as long as launching them, so another might as well begin.
constexpr std::size_t crowd = 32;
constexpr std::size_t jobs_per_look = 16;
constexpr std::size_t max_open_for_crowd = 4;
constexpr std::size_t max_on_device_for_crowd = 8;

bool is_counted(const task& carrier) {
  // A batch that waits for other work is not, or that work would hold up the whole kind.
  return carrier.load->what == batch_load::role::open || carrier.load->what == batch_load::role::full;
}

}  // namespace

batcher::batcher(std::shared_ptr<engine> owner, batch_function launch_all, batch_options checked,
                 std::source_location made_at)
    : runtime(std::move(owner)),
      function(std::move(launch_all)),
      settings(std::move(checked)),
      where(made_at) {}

template <class Change>
task_ptr batcher::change_line(priority level, Change change) {
  line& waiting = lines_[static_cast<std::size_t>(level)];
  std::unique_lock lock(waiting.guard);
  change(waiting);
  // Else the batch would leave short, and the jobs that should have filled it would wait a whole delay.
  if (waiting.jobs.size() >= settings.max_size && settings.max_delay.count() != 0) waiting.jobs.drop_doomed();
  const bool full = waiting.jobs.size() >= settings.max_size;
  if (!full && !may_open(level, waiting)) return nullptr;
  std::vector<task_ptr> jobs;
  take(waiting, jobs);
  if (!full) ++waiting.open_batches;
  lock.unlock();
  return make_carrier(level, full ? batch_load::role::full : batch_load::role::open, std::move(jobs));
}

template <class Change>
void batcher::update(priority level, Change change) {
  if (const task_ptr carrier = change_line(level, change)) runtime->dispatch.push(*carrier);
}

void batcher::take(line& waiting, std::vector<task_ptr>& into) const {
  waiting.jobs.take(settings.max_size - into.size(), into);
  if (waiting.jobs.size() == 0) waiting.due = {};  // what is left behind may be the oldest
}

/// If not, it sees to it that the line is looked at again.
bool batcher::may_open(priority level, line& waiting) {
  const bool crowded = waiting.jobs.size() >= crowd;
  if (waiting.jobs.size() == 0) {
    waiting.due = {};
    return false;
  }
  if (waiting.due == time_point{} && level == priority::normal && settings.max_delay.count() != 0)
    waiting.due = clock::now() + settings.max_delay;
  if (waiting.open_batches >= (crowded ? max_open_for_crowd : 1)) return false;
  if (waiting.due != time_point{} && clock::now() < waiting.due && !runtime->admissions.closed()) {
    if (std::exchange(waiting.has_timer, true)) return false;
    runtime->timer.call_at(waiting.due, [kind = weak_from_this(), level] {
      if (const auto alive = kind.lock()) alive->update(level, [](line& late) { late.has_timer = false; });
    });
    return false;
  }
  std::erase_if(waiting.on_device, [&](mark each) { return runtime->lanes.is_done(each); });
  if (waiting.on_device.size() < (crowded ? max_on_device_for_crowd : max_on_device)) return true;
  if (!std::exchange(waiting.hurried, true)) {
    for (const mark each : waiting.on_device) runtime->completer.want(each);
  }
  return false;
}

void batcher::add(task& job) {
  job.last_obstacle.store(obstacle_kind::batch, std::memory_order_relaxed);  // only for messages
  // While jobs wait, a batch or the timer is sure to look at the line again. Other looks only save time.
  const std::size_t waiting = lines_[static_cast<std::size_t>(job.level)].jobs.add(job);
  if (waiting == 1 || waiting % jobs_per_look == 0 || waiting >= settings.max_size)
    update(job.level, [](line&) {});
}

void batcher::gather(task& carrier) {
  std::vector<task_ptr>& jobs = carrier.load->jobs;
  update(carrier.level, [&](line& waiting) { take(waiting, jobs); });
}

void batcher::departed(const task& carrier, mark position, ready_parties& ready) {
  if (!is_counted(carrier)) return;
  task_ptr next = change_line(carrier.level, [&](line& waiting) {
    if (carrier.load->what == batch_load::role::open) --waiting.open_batches;
    if (position) waiting.on_device.push_back(position);
    waiting.hurried = false;
  });
  if (next) ready.emplace(ready.begin(), std::move(next));
}

void batcher::finished(const task& carrier) {
  if (!is_counted(carrier)) return;
  update(carrier.level, [&](line& waiting) { std::erase(waiting.on_device, carrier.position.load()); });
}

task_ptr batcher::make_carrier(priority level, batch_load::role what, std::vector<task_ptr> jobs) {
  if (!runtime->admissions.extend()) return nullptr;  // all the jobs have ended, then
  const call_options options{.after = {}, .name = settings.name, .stop = {}, .priority = level};
  task_ptr carrier =
      counted::adopt(new task({*runtime, {}, options, where, nullptr}, verb::batch, this_thread(), 0));
  carrier->load = std::make_unique<batch_load>(batch_load{shared_from_this(), what, std::move(jobs)});
  return carrier;
}

}  // namespace tasuki::detail
