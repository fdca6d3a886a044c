#include "sched/member_pool.hpp"

#include <utility>

namespace tasuki::detail {

member_pool::member_pool(std::shared_ptr<scheduler> owner, std::vector<std::shared_ptr<void>> members,
                         std::source_location made_at)
    : runtime(std::move(owner)), where(made_at), members_(std::move(members)), holders_(members_.size()) {
  for (auto index = static_cast<std::uint32_t>(size()); index != 0;) free_.push_back(--index);
}

member_pool::~member_pool() { runtime->destroy_on_device(members_); }

bool member_pool::take_if_free(task& taker) {
  if (free_.empty()) return false;
  holders_[free_.back()] = &taker;
  taker.set_member(free_.back());
  free_.pop_back();
  return true;
}

bool member_pool::try_take(task& taker) {
  const auto take = [&] {
    const lock_guard lock(guard_);
    return taker.member() != task::no_member || take_if_free(taker);
  };
  if (take()) {
    if (!waiters_.empty()) taker.expedite();
    return true;
  }
  if (!waiters_.empty()) return false;
  // While nobody waits, the end of a job is noticed only lazily.
  for (const task_ptr& holder : holders()) {
    if (const fence end = holder->position(); end && runtime->streams.poll(end)) {
      runtime->streams.of(end).retire_known();  // another thread may be at it
      break;
    }
  }
  return take();
}

void member_pool::join(task& waiting) {
  bool is_first = false;
  if (const lock_guard lock(guard_); !take_if_free(waiting)) {
    is_first = waiters_.empty();
    waiters_.push(waiting);
  } else {
    return waiting.wake();
  }
  if (!is_first) return;  // later holders see in `try_take` that somebody waits
  for (const task_ptr& holder : holders()) holder->expedite();
}

void member_pool::leave(task& ended) {
  waiter_ptr next;
  {
    const lock_guard lock(guard_);
    if (ended.member() == task::no_member) return;
    holders_[ended.member()] = nullptr;
    free_.push_back(ended.member());
    next = waiters_.pop_front();
    if (next) take_if_free(static_cast<task&>(*next));
  }
  if (next) next->wake();
}

std::vector<task_ptr> member_pool::holders() {
  std::vector<task_ptr> found;
  const lock_guard lock(guard_);
  for (task* each : holders_) {
    if (each != nullptr) found.emplace_back(each);
  }
  return found;
}

[[gnu::noinline]] void leave_pool(task& ended) { ended.exchange_pool(nullptr)->leave(ended); }

}  // namespace tasuki::detail
