#pragma once

#include <memory>
#include <source_location>
#include <vector>

#include "sched/task.hpp"

namespace tasuki::detail {

/// What the handles of a `pool` share: its members, the job that has each, and the jobs that wait for one, in
/// order. A member that comes free goes straight to the first of those. Thread-safe, and a task is passed only
/// by its owner.
class member_pool {
 public:
  member_pool(std::shared_ptr<scheduler> owner, std::vector<std::shared_ptr<void>> members,
              std::source_location made_at);
  member_pool(const member_pool&) = delete;
  member_pool& operator=(const member_pool&) = delete;
  ~member_pool();

  [[nodiscard]] std::size_t size() const noexcept { return members_.size(); }

  /// Whether the task has a member now. It never passes one that waits.
  [[nodiscard]] bool try_take(task& taker);

  /// The task is woken when it has been given a member.
  void join(task& waiting);

  /// For a task that is out of the line. It passes its member on, if it has one.
  void leave(task& ended);

  /// For a task that has one.
  [[nodiscard]] void* member_of(const task& holder) const noexcept { return members_[holder.member()].get(); }

  /// The tasks that have members.
  [[nodiscard]] std::vector<task_ptr> holders();

  const std::shared_ptr<scheduler> runtime;
  const std::source_location where;

 private:
  bool take_if_free(task& taker) TASUKI_REQUIRES(guard_);

  std::vector<std::shared_ptr<void>> members_;
  mutex guard_;
  std::vector<task*> holders_ TASUKI_GUARDED_BY(guard_);       // by member; a task leaves before it goes
  std::vector<std::uint32_t> free_ TASUKI_GUARDED_BY(guard_);  // none while a task waits
  wait_list waiters_;                                          // added to and served under the guard
};

/// For a task that has named a pool, when its work has ended or never will begin.
void leave_pool(task& ended);

}  // namespace tasuki::detail
