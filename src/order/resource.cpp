#include "order/resource.hpp"

namespace tasuki::detail {
namespace {

resource::entry entry_of(const claim& queued) { return {queued.owner, &queued, queued.blocker == nullptr}; }

}  // namespace

// Granting.

void resource::append(claim& added) {
  added.place = ++last_place_;
  queue_.add(added);
  if (added.blocker != nullptr) [[unlikely]] {
    added.blocker->blocked.push_back(added);
    ++waiting_;
    return;
  }
  if (!failures_.empty()) [[unlikely]]
    inherit_marks(added);
  if (!added.whole) [[unlikely]]
    note_earlier(added);
}

/// It saves taking the lock again, which all the threads on an arena share.
[[gnu::noinline]] void resource::note_earlier(claim& granted) {
  fence_set all;
  add_whole_fences(granted, all);
  if (parts_ && !(parts_->writes.peek(granted.range, all) &&
                  parts_->reads.peek(granted.exclusive ? granted.range : byte_range{}, all)))
    return;
  if (all.end() - all.begin() <= 1) granted.earlier = all.empty() ? fence() : *all.begin();
}

[[gnu::noinline]] void resource::pass_on(claim& ended, claim* whole_before, wake_set& ready) {
  if (claim* const blocker = std::exchange(ended.blocker, nullptr)) {
    blocker->blocked.erase(blocker->blocked.iterator_to(ended));
    --waiting_;
  }
  while (!ended.blocked.empty()) {
    claim& next = ended.blocked.front();
    ended.blocked.pop_front();
    next.blocker = queue_.find_blocker(next, next.place, whole_before);
    if (next.blocker != nullptr) {
      next.blocker->blocked.push_back(next);
    } else {
      --waiting_;
      inherit_marks(next);
      if (--*next.ungranted == 0) ready.emplace_back(next.owner);
    }
  }
}

void resource::release(claim& ended, const ending& how, wake_set& ready) {
  const lock_guard lock(guard_);
  claim* const whole_before = queue_.remove(ended);
  if (how.cause || !failures_.empty()) [[unlikely]]
    apply_outcomes(ended, how.cause);
  if (how.used) [[likely]]
    end_turn(ended, how);
  if (waiting_ != 0) [[unlikely]]
    pass_on(ended, whole_before, ready);
}

// Failure marks.

[[gnu::noinline]] void resource::inherit_marks(claim& granted) {
  for (const buffer_access& each : granted.accesses) {
    if (each.mode != access_mode::overwrite && !granted.inherited)
      granted.inherited = failures_.find(each.range, granted.place);
  }
}

[[gnu::noinline]] void resource::apply_outcomes(const claim& ended, const failure_ptr& cause) {
  // Where two accesses overlap, the one that failed wins.
  for (const effect kind : {effect::clear, effect::mark}) {
    for (const buffer_access& each : ended.accesses) {
      if (each.outcome == kind && !each.range.empty())
        failures_.change(each.range, ended.place, kind == effect::mark ? cause : nullptr);
    }
  }
  if (!failures_.empty()) settle_marks(ended.range);
}

void resource::clear_failures(byte_range range) {
  const lock_guard lock(guard_);
  failures_.change(range, ++last_place_, nullptr);
  settle_marks(range);
}

void resource::settle_marks(byte_range range) {
  failures_.settle(range, [this](byte_range piece, std::uint64_t place)
                              TASUKI_UNANALYSED { return queue_.has_any_before(piece, place); });
  if (!failures_.is_worth_merging(queue_.size())) return;
  std::vector<std::uint64_t> places;
  for (const claim* each : queue_.list({})) places.push_back(each->place);
  failures_.merge(places);
}

// Fences.

void resource::end_turn(const claim& granted, const ending& how) {
  if (!granted.whole) [[unlikely]]
    return end_turn_on_parts(granted, how.left);
  if (!granted.exclusive) return reads_.add(how.left);
  last_write_ = how.left;
  reads_.clear();
  if (has_parts_.load()) [[unlikely]]
    forget_parts();
}

[[gnu::noinline]] void resource::end_turn_on_parts(const claim& granted, fence left) {
  if (!parts_) {
    if (!left) return;
    parts_ = std::make_unique<part_fences>();
    has_parts_ = true;
  }
  for (const buffer_access& each : granted.accesses) {
    if (each.writes()) {
      parts_->writes.replace(each.range, left);
      parts_->reads.replace(each.range);
    } else {
      parts_->reads.add(each.range, left);
    }
  }
}

[[gnu::noinline]] void resource::forget_parts() noexcept {
  parts_.reset();
  has_parts_ = false;
}

void resource::add_whole_fences(const claim& granted, fence_set& into) const {
  if (granted.is_void()) return;
  into.add(last_write_);
  if (granted.exclusive) into.add(reads_);
}

void resource::add_predecessors(const claim& granted, fence_set& into, done_test is_done) {
  add_whole_fences(granted, into);
  if (!has_parts_.load()) return;
  const lock_guard lock(guard_);
  if (!parts_) return;
  for (const buffer_access& each : granted.accesses) {
    parts_->writes.collect(each.range, into, is_done);
    fence_set unneeded;  // a read looks too, or rows that are only ever read would pile up
    const byte_range asked = each.writes() || !granted.whole ? each.range : byte_range{};
    parts_->reads.collect(asked, each.writes() ? into : unneeded, is_done);
  }
  // So that a table which was once sliced is read as cheaply as before.
  if (granted.whole && parts_->writes.empty() && parts_->reads.empty()) forget_parts();
}

[[gnu::noinline]] bool resource::is_behind_parts(const claim& granted, std::size_t slot, done_test is_done) {
  fence_set all;
  granted.earlier ? all.add(*granted.earlier) : add_predecessors(granted, all, is_done);
  return std::ranges::all_of(all, [&](fence each) { return each.slot() == slot || is_done(each); });
}

bool resource::add_writes(const claim& granted, fence_set& into, done_test is_done) {
  const lock_guard lock(guard_);
  into.add(last_write_);
  return !parts_ || parts_->writes.collect(granted.range, into, is_done);
}

// Looking on.

resource::standing resource::standing_of(const claim& asked) {
  const lock_guard lock(guard_);
  return {asked.inherited != nullptr, asked.place,
          asked.blocker != nullptr ? std::optional(entry_of(*asked.blocker)) : std::nullopt};
}

std::vector<resource::entry> resource::list(const claim_queue::filter& wanted) {
  std::vector<entry> found;
  const lock_guard lock(guard_);
  for (const claim* each : queue_.list(wanted)) found.push_back(entry_of(*each));
  return found;
}

resource::activity resource::inspect(done_test is_done) {
  const lock_guard lock(guard_);
  activity seen{{}, reads_, failures_.first_marked()};
  seen.writes.add(last_write_);
  if (parts_) {
    parts_->writes.collect(all_bytes, seen.writes, is_done);
    parts_->reads.collect(all_bytes, seen.reads, is_done);
  }
  seen.writes.erase_if(is_done);
  seen.reads.erase_if(is_done);
  return seen;
}

bool resource::has_waiters() {
  const lock_guard lock(guard_);
  return waiting_ != 0;
}

}  // namespace tasuki::detail
