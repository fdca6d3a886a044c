#include "queue/lane_pool.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "queue/engine.hpp"

namespace tasuki::detail {
namespace {

constexpr std::size_t max_urgent_lanes = 4;

constexpr std::size_t hardware_queues = 8;

/// A stream that waits for an event can hold up others that share its hardware queue. So once this many
/// borrowed lanes are busy, queued jobs that must wait join a lane that waits already.
constexpr std::size_t max_spread = 4;

obstacle stall(task& taker, stall_line& line, const stall_line* came_from) {
  taker.stalled_in = &line;
  return {.what = obstacle::kind::no_lane, .line = &line, .keeps_place = came_from == &line};
}

/// For a launch. It waits for the oldest event on the lane, but never for one after `newest`.
obstacle wait_for_room(const lane& full, std::uint64_t newest) {
  return {.what = obstacle::kind::full_lane, .event = {full.index(), std::min(full.retired() + 1, newest)}};
}

/// Null in checking mode, where all ordering must pass through the backend.
std::shared_ptr<std::uint64_t> make_flag_words(engine& owner, std::size_t bytes) {
  backend& device = *owner.device;
  void* const memory = owner.checker == nullptr ? device.allocate(memory_kind::pinned, bytes) : nullptr;
  if (memory == nullptr) return nullptr;
  std::memset(memory, 0, bytes);
  return {static_cast<std::uint64_t*>(memory),
          [&device, bytes](void* unused) { device.release(memory_kind::pinned, unused, bytes); }};
}

}  // namespace

lane_pool::lane_pool(engine& owner) {
  const std::size_t streams = owner.settings.max_streams;
  normal_.end = urgent_.first = streams;
  urgent_.end = streams + std::min(streams, max_urgent_lanes);
  max_owned_ = streams - std::max<std::size_t>(streams / 5, 1);
  const std::size_t total = urgent_.end + 1;
  titles_ = std::make_shared<lane_titles>(total);
  flag_words_ = make_flag_words(owner, total * end_flags::bytes);
  for (std::size_t i = 0; i != total; ++i) {
    const bool urgent = i >= urgent_.first && i < urgent_.end;
    std::uint64_t* const words = flag_words_ ? flag_words_.get() + (i * end_flags::capacity) : nullptr;
    lanes_.push_back(
        std::make_unique<lane>(owner, i, urgent ? priority::urgent : priority::normal, total, words));
  }
}

lane_pool::~lane_pool() { titles_->expired = true; }

void lane_pool::poll_all() {
  for (const auto& each : lanes_) {
    if (!each->idle()) each->poll();
  }
}

void lane_pool::retire_known() {
  for (const auto& each : lanes_) each->retire_known();
}

bool lane_pool::is_unowned(const lane& asked) const noexcept { return !titles_->owned[asked.index()].load(); }

lane* lane_pool::own_lane(thread_record& thread) noexcept {
  for (const auto& [titles, index] : thread.own_lanes) {
    if (titles == titles_) [[likely]]
      return lanes_[index].get();
  }
  return nullptr;
}

[[gnu::noinline]] lane* lane_pool::adopt_lane(thread_record& thread) {
  if (titles_->count.load() >= max_owned_) return nullptr;
  if (titles_->count++ < max_owned_) {
    for (std::size_t i = normal_.first; i != normal_.end; ++i) {
      lane& each = *lanes_[i];
      if (!is_unowned(each) || each.taken() || !each.poll(each.recorded()) ||
          titles_->owned[i].exchange(true)) {
        continue;
      }
      std::erase_if(thread.own_lanes, [](const auto& held) { return held.titles->expired.load(); });
      thread.own_lanes.push_back({titles_, i});
      return &each;
    }
  }
  --titles_->count;
  return nullptr;
}

bool lane_pool::is_crowded(const group& among, std::size_t busy) noexcept {
  return busy >= std::min(max_spread, among.end - among.first - 1);
}

bool lane_pool::take_with_room(lane& wanted) {
  if (!wanted.has_room() && !wanted.make_room()) [[unlikely]]
    return false;
  if (!wanted.try_take()) return false;
  if (wanted.has_room()) [[likely]]
    return true;
  wanted.give_back();
  return false;
}

/// Right behind the work that it must follow, a task needs no event and waits for nothing else. A launch waits
/// for room there, or a chain of them behind one stalled job would fill every lane in turn.
obstacle lane_pool::take_tail(task& taker, const group& among, const lane* own, const mark_set& predecessors) {
  obstacle full;
  for (const mark each : predecessors) {
    lane& candidate = of(each);
    const bool allowed =
        each.lane() >= among.first && each.lane() < among.end && (&candidate == own || is_unowned(candidate));
    if (!allowed || candidate.recorded() != each.sequence()) continue;
    if (!take_with_room(candidate)) {
      // In this order, because another job may have filled it just now, and is counted before its event is.
      if (taker.kind == verb::launch && !candidate.has_room() && !candidate.taken() &&
          candidate.recorded() == each.sequence()) {
        full = wait_for_room(candidate, each.sequence());
      }
    } else if (candidate.recorded() == each.sequence()) {
      taker.taken_lane = &candidate;
      return {};
    } else {
      give_back(candidate);
    }
  }
  return full;
}

lane* lane_pool::find_blocked_with(const group& among, const mark_set& predecessors) {
  const auto* const running = std::ranges::find_if_not(predecessors, [this](mark each) { return poll(each); });
  if (running == predecessors.end()) return nullptr;
  lane* found = nullptr;
  std::size_t busy = 0;
  for (std::size_t i = among.first; i != among.end; ++i) {
    lane& each = *lanes_[i];
    if (!is_unowned(each) || each.idle()) continue;
    ++busy;
    if (each.follows(*running) && (found == nullptr || i == running->lane())) found = &each;
  }
  // A full lane is waited for too, since moving a chain of jobs to another stream would not make it faster.
  return found != nullptr && (is_crowded(among, busy) || !found->has_room()) ? found : nullptr;
}

/// Or every frame that is adopted from one slow stream would block a lane of its own.
lane* lane_pool::take_stalled_like(const group& among, std::uintptr_t stalls_for) {
  lane* found = nullptr;
  std::size_t busy = 0;
  for (std::size_t i = among.first; i != among.end; ++i) {
    lane& each = *lanes_[i];
    if (!is_unowned(each) || each.poll(each.recorded())) continue;
    ++busy;
    if (each.stalls_for.load() == stalls_for && each.has_room()) found = &each;
  }
  return found != nullptr && is_crowded(among, busy) && take_with_room(*found) ? found : nullptr;
}

/// Batches follow each other within microseconds, and asking about each of the last few would take as long
/// again.
lane* lane_pool::take_known_idle(const group& among) {
  const auto is_done = [](const lane& asked) { return asked.done() == asked.recorded(); };
  for (std::size_t i = among.first, tried = 0; i != among.end && tried != hardware_queues; ++i) {
    lane& each = *lanes_[i];
    if (!is_unowned(each)) continue;
    ++tried;
    if (!is_done(each) || !take_with_room(each)) continue;
    if (is_done(each)) return &each;
    give_back(each);
  }
  return nullptr;
}

lane* lane_pool::take_idle(const group& among) {
  for (std::size_t i = among.first; i != among.end; ++i) {
    lane& each = *lanes_[i];
    if (!is_unowned(each) || each.taken() || !each.poll(each.recorded()) || !each.try_take()) continue;
    if (each.idle()) {
      each.stalls_for.store(0, std::memory_order_relaxed);  // a hint, which pairs with nothing
      return &each;
    }
    give_back(each);
  }
  return nullptr;
}

lane* lane_pool::take_any(group& among) {
  const std::size_t count = among.end - among.first;
  for (std::size_t tried = 0, turn = among.turn++; tried != count; ++tried) {
    lane& each = *lanes_[among.first + ((turn + tried) % count)];
    if (is_unowned(each) && take_with_room(each)) return &each;
  }
  return nullptr;
}

[[gnu::noinline]] obstacle lane_pool::borrow(task& taker, const mark_set& predecessors,
                                             const stall_line* came_from) {
  group& among = taker.level == priority::urgent ? urgent_ : normal_;
  const auto must_queue = [&](const stall_line& line) { return !line.empty() && came_from != &line; };
  lane* const own =
      taker.is_queued() || taker.stalls_for != 0 || &among == &urgent_ ? nullptr : own_lane(*taker.caller);
  lane*& taken = taker.taken_lane;

  if (own == nullptr && must_queue(among.stalled)) return stall(taker, among.stalled, came_from);
  if (const obstacle full = take_tail(taker, among, own, predecessors)) return full;
  if (taken == nullptr && own != nullptr && predecessors.empty() && own->poll(own->recorded()) &&
      take_with_room(*own)) {
    taken = own;
  }
  if (taken == nullptr && taker.is_queued() && taker.runs_on() == side::device) {
    if (lane* const behind = find_blocked_with(among, predecessors)) {
      if (must_queue(behind->stalled) || !take_with_room(*behind))
        return stall(taker, behind->stalled, came_from);
      taken = behind;
    }
  }
  if (taken == nullptr && taker.stalls_for != 0) taken = take_stalled_like(among, taker.stalls_for);
  if (taken == nullptr && taker.kind == verb::batch) taken = take_known_idle(among);
  if (taken == nullptr) taken = take_idle(among);
  if (taken == nullptr) taken = take_any(among);
  if (taken != nullptr && taker.stalls_for != 0) taken->stalls_for = taker.stalls_for;
  return taken != nullptr ? obstacle{} : stall(taker, among.stalled, came_from);
}

obstacle lane_pool::take(task& taker, const mark_set& predecessors) {
  stall_line* const came_from = std::exchange(taker.stalled_in, nullptr);
  obstacle found;
  lane* own = nullptr;
  if (belongs_on_own_lane(taker)) {
    own = own_lane(*taker.caller);
    if (own == nullptr) own = adopt_lane(*taker.caller);
  }
  if (own != nullptr && take_with_room(*own)) {
    taker.taken_lane = own;
  } else if (own != nullptr && !own->taken()) {
    found = wait_for_room(*own, own->recorded());
  } else {
    found = borrow(taker, predecessors, came_from);
  }
  if (came_from != nullptr && !found.keeps_place) came_from->resume_first();
  return found;
}

lane& lane_pool::take_for_write_back() {
  lane* const own = own_lane(this_thread());
  if (own != nullptr && own->poll(own->recorded()) && take_with_room(*own)) return *own;
  if (lane* const idle = take_idle(normal_)) return *idle;
  // Only copies that wait for nothing run on the last lane, so it has room again at the speed of the bus.
  lane& last = *lanes_.back();
  poll_until([&] { return take_with_room(last); });
  return last;
}

void lane_pool::give_back(lane& taken) {
  taken.give_back();
  offer(taken);
}

void lane_pool::offer(lane& available) {
  if (!available.stalled.empty() || !normal_.stalled.empty() || !urgent_.stalled.empty()) [[unlikely]]
    offer_to_stalled(available);
}

[[gnu::noinline]] void lane_pool::offer_to_stalled(lane& available) {
  stall_line& general = (available.index() < normal_.end ? normal_ : urgent_).stalled;
  if (available.index() >= urgent_.end || available.taken() || !available.has_room()) return;
  available.stalled.resume_first();
  if (is_unowned(available)) general.resume_first();
}

bool lane_pool::offer_all() {
  bool waiting = !normal_.stalled.empty() || !urgent_.stalled.empty();
  for (const auto& each : lanes_) {
    waiting = waiting || !each->stalled.empty();
    offer(*each);
  }
  return waiting;
}

void lane_pool::drop_stalled() {
  normal_.stalled.clear();
  urgent_.stalled.clear();
  for (const auto& each : lanes_) each->stalled.clear();
}

}  // namespace tasuki::detail
