#include "order/resource.hpp"

#include <iterator>
#include <memory>

namespace tasuki::detail {

/// A change of failure marks that waits for its place in the order. It has no owner, and blocks nobody: like a
/// read it needs only the earlier writes to have ended, because earlier reads looked at the marks when granted.
struct resource::note : claim {
  use change;
  failure_ptr cause;
};

void resource::append(claim& added, bool admitted) noexcept {
  queue_.push_back(added);
  if (admitted) [[likely]] {
    grant(added);
  } else if (next_ == queue_.end()) {
    next_ = queue_.iterator_to(added);
  }
}

void resource::place_reserved(claim& added) noexcept {
  queue_.push_back(added);
  count_granted(added);
  guard_.unlock();
}

void resource::count_granted(claim& granted) noexcept {
  granted.granted = true;
  if (granted.exclusive) {
    writer_ = true;
  } else {
    ++readers_;
  }
}

void resource::grant(claim& granted) noexcept {
  count_granted(granted);
  if (failures_.empty()) [[likely]]
    return;
  for (const use& each : granted.uses) {
    if (each.mode != access_mode::overwrite && !granted.inherited)
      granted.inherited = failures_.find(each.range);
  }
}

[[gnu::noinline]] void resource::grant_waiting(ready_parties& ready) {
  while (next_ != queue_.end() && is_free_for(next_->exclusive)) {
    claim& front = *next_;
    if (front.owner == nullptr) {
      next_ = queue_.erase(next_);
      const std::unique_ptr<note> due(static_cast<note*>(&front));
      apply(due->change, due->cause);
    } else {
      ++next_;
      grant(front);
      if (front.owner->unblock()) ready.emplace_back(front.owner);
    }
  }
}

[[gnu::noinline]] void resource::apply(const use& done, const failure_ptr& cause) {
  if (done.outcome == effect::mark) {
    failures_.mark(done.range, cause);
  } else if (!failures_.empty()) {
    failures_.clear(done.range);
  }
}

[[gnu::noinline]] void resource::leave_note(const claim_list::iterator& before, const use& done,
                                            const failure_ptr& cause) {
  // Jobs that keep expiring behind a stuck lease must not grow the queue, so look for a note that says it all.
  constexpr int look_back = 16;
  auto earlier = before;
  for (int i = 0; i != look_back && earlier != queue_.begin() && (--earlier)->owner == nullptr; ++i) {
    const use& said = static_cast<const note&>(*earlier).change;
    if (said.outcome != done.outcome) break;
    if (said.range.contains(done.range)) return;
  }
  auto* const added = new note;
  added->change = done;
  added->cause = cause;
  const auto place = queue_.insert(before, *added);
  if (next_ == before) next_ = place;
}

[[gnu::noinline]] void resource::apply_outcomes(claim& ended, const failure_ptr& cause) {
  // Where two uses overlap, the one that failed wins.
  for (const effect kind : {effect::clear, effect::mark}) {
    for (const use& each : ended.uses) {
      if (each.outcome != kind || each.range.empty()) continue;
      if (ended.granted) {
        apply(each, cause);
      } else {
        leave_note(queue_.iterator_to(ended), each, cause);
      }
    }
  }
}

void resource::end_turn(const claim& granted, bool used, mark left) {
  if (granted.exclusive) {
    writer_ = false;
    if (used) {
      last_write_ = left;
      reads_.clear();
    }
  } else {
    --readers_;
    reads_.add(left);
  }
}

void resource::remove(claim& ended, ready_parties& ready) {
  queue_.erase(queue_.iterator_to(ended));
  if (next_ != queue_.end()) [[unlikely]]
    grant_waiting(ready);
}

void resource::release(claim& ended, const ending& how, ready_parties& ready) {
  const std::lock_guard lock(guard_);
  if (ended.exclusive && (how.cause || !ended.granted || !failures_.empty())) [[unlikely]]
    apply_outcomes(ended, how.cause);
  if (ended.granted) end_turn(ended, how.used, how.left);
  if (next_ == queue_.iterator_to(ended)) [[unlikely]]
    ++next_;
  remove(ended, ready);
}

void resource::release_reserved(claim& ended, mark left, ready_parties& ready) {
  const std::lock_guard lock(guard_);
  end_turn(ended, true, left);
  remove(ended, ready);
}

void resource::clear_failures(byte_range range) {
  const std::lock_guard lock(guard_);
  leave_note(queue_.end(), {range, access_mode::write, effect::clear}, nullptr);
  ready_parties none;  // a note frees nobody
  grant_waiting(none);
}

bool resource::is_granted(const claim& asked) {
  const std::lock_guard lock(guard_);
  return asked.granted;
}

resource::snapshot resource::inspect(std::size_t max_entries) {
  const std::lock_guard lock(guard_);
  snapshot seen{{}, last_write_, reads_, failures_.find({0, SIZE_MAX}), {}};
  if (next_ != queue_.end() && next_->owner != nullptr) seen.first_waiting = {next_->owner, &*next_, false};
  for (const claim& each : queue_) {
    if (seen.queue.size() == max_entries) break;
    if (each.owner != nullptr) seen.queue.push_back({each.owner, &each, each.granted});
  }
  return seen;
}

}  // namespace tasuki::detail
