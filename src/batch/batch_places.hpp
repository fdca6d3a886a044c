#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "sched/places.hpp"

namespace tasuki::detail {

/// A batch's places in flight: one in each group that it has jobs of. Only the thread that has the batch uses
/// it.
class batch_places {
 public:
  void add(std::shared_ptr<tenant> group) { groups_.push_back(std::move(group)); }

  /// For a job of a group. False if that has no room.
  bool cover(task& job) {
    const std::shared_ptr<tenant>& group = job.facts().group;
    if (job.own().is_in_flight || has(group)) return true;
    if (!try_take_place(job.runtime(), *group, group->in_flight)) return false;
    add(group);
    return true;
  }

  /// For the jobs that it leaves with. Some bring a place of their own, and others may have expired.
  void settle(const std::vector<task_ptr>& jobs) {
    for (const task_ptr& job : jobs) {
      if (!job->facts().group || !job->own().is_in_flight) continue;
      job->facts().group->remove_stalled(*job);
      job->own().is_in_flight = false;
      has(job->facts().group) ? give_back(*job->facts().group) : add(job->facts().group);
    }
    std::erase_if(groups_, [&](const std::shared_ptr<tenant>& group) {
      const auto first = std::ranges::find(jobs, group->id, &task::group);
      if (first == jobs.end()) give_back(*group);
      if (first != jobs.end() && group->is_tight()) (*first)->expedite();
      return first == jobs.end();
    });
  }

  void give_back() {
    for (const std::shared_ptr<tenant>& each : groups_) give_back(*each);
    groups_.clear();
  }

 private:
  [[nodiscard]] bool has(const std::shared_ptr<tenant>& group) const noexcept {
    return std::ranges::find(groups_, group) != groups_.end();
  }

  static void give_back(tenant& group) {
    group.in_flight.give_back(group.id);
    group.in_flight.serve();
  }

  std::vector<std::shared_ptr<tenant>> groups_;
};

}  // namespace tasuki::detail
