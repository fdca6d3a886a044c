#include "order/resource.hpp"

#include <iterator>
#include <memory>

#include "order/deferred_marks.hpp"

namespace tasuki::detail {

/// Changes of failure marks that wait for their place in the order. It has no owner, and blocks nobody: like a
/// read it needs only the earlier writes to have ended, because earlier reads looked at the marks when granted.
/// No two are neighbours, so jobs that keep expiring behind a stuck lease do not grow the queue.
struct resource::deferral : claim {
  deferral(byte_range range, const failure_ptr& cause) : marks(range, cause) {}
  deferred_marks marks;
};

void resource::append(claim& added) noexcept {
  const bool admitted = admits(added.exclusive);
  queue_.push_back(added);
  if (admitted) [[likely]] {
    grant(added);
  } else if (next_ == queue_.end()) {
    next_ = queue_.iterator_to(added);
  }
}

void resource::grant(claim& granted) noexcept {
  granted.granted = true;
  if (granted.exclusive) {
    writer_ = true;
  } else {
    ++readers_;
  }
  if (failures_.empty()) [[likely]]
    return;
  for (const buffer_access& each : granted.accesses) {
    if (each.mode != access_mode::overwrite && !granted.inherited)
      granted.inherited = failures_.find(each.range);
  }
}

[[gnu::noinline]] void resource::grant_waiting(wake_set& ready) {
  while (next_ != queue_.end() && is_free_for(next_->exclusive)) {
    claim& front = *next_;
    if (front.owner == nullptr) {
      next_ = queue_.erase(next_);
      const std::unique_ptr<deferral> due(static_cast<deferral*>(&front));
      due->marks.apply_to(failures_);
    } else {
      ++next_;
      grant(front);
      if (--*front.ungranted == 0) ready.emplace_back(front.owner);
    }
  }
}

void resource::defer(const claim_list::iterator& before, byte_range range, const failure_ptr& cause) {
  const auto place = queue_.insert(before, *new deferral(range, cause));
  if (next_ == before) next_ = place;
  merge_deferrals_at(place);
}

[[gnu::noinline]] void resource::merge_deferrals_at(const claim_list::iterator& later) {
  if (later == queue_.end() || later == queue_.begin() || later->owner != nullptr) return;
  claim& earlier = *std::prev(later);
  if (earlier.owner != nullptr) return;
  const std::unique_ptr<deferral> merged(static_cast<deferral*>(&*later));
  queue_.erase(later);
  static_cast<deferral&>(earlier).marks.absorb(merged->marks);
}

[[gnu::noinline]] void resource::apply_outcomes(claim& ended, const failure_ptr& cause) {
  // Where two accesses overlap, the one that failed wins.
  for (const effect kind : {effect::clear, effect::mark}) {
    for (const buffer_access& each : ended.accesses) {
      if (each.outcome != kind || each.range.empty()) continue;
      if (!ended.granted) {
        defer(queue_.iterator_to(ended), each.range, kind == effect::mark ? cause : nullptr);
      } else if (kind == effect::mark) {
        failures_.mark(each.range, cause);
      } else {
        failures_.clear(each.range);
      }
    }
  }
}

void resource::end_turn(const claim& granted, const ending& how) {
  if (granted.exclusive) {
    writer_ = false;
    if (how.used) {
      last_write_ = how.left;
      reads_.clear();
    }
  } else {
    --readers_;
    reads_.add(how.left);
  }
}

void resource::release(claim& ended, const ending& how, wake_set& ready) {
  const lock_guard lock(guard_);
  if (ended.exclusive && (how.cause || !ended.granted || !failures_.empty())) [[unlikely]]
    apply_outcomes(ended, how.cause);
  if (ended.granted) end_turn(ended, how);
  if (next_ == queue_.iterator_to(ended)) [[unlikely]]
    ++next_;
  const auto following = queue_.erase(queue_.iterator_to(ended));
  if (next_ == queue_.end()) [[likely]]
    return;
  merge_deferrals_at(following);
  grant_waiting(ready);
}

void resource::clear_failures(byte_range range) {
  const lock_guard lock(guard_);
  defer(queue_.end(), range, nullptr);
  wake_set none;  // a deferral frees nobody
  grant_waiting(none);
}

bool resource::is_granted(const claim& asked) {
  const lock_guard lock(guard_);
  return asked.granted;
}

bool resource::has_waiters() {
  const lock_guard lock(guard_);
  return next_ != queue_.end() && (next_->owner != nullptr || std::next(next_) != queue_.end());
}

resource::snapshot resource::inspect(std::size_t max_entries) {
  const lock_guard lock(guard_);
  snapshot seen{{}, last_write_, reads_, failures_.find({0, SIZE_MAX}), {}};
  if (next_ != queue_.end() && next_->owner != nullptr) seen.first_waiting = {next_->owner, &*next_, false};
  for (const claim& each : queue_) {
    if (seen.queue.size() == max_entries) break;
    if (each.owner != nullptr) seen.queue.push_back({each.owner, &each, each.granted});
  }
  return seen;
}

}  // namespace tasuki::detail
