#include "stream/stream_pool.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "sync/polling.hpp"

namespace tasuki::detail {
namespace {

constexpr std::size_t max_urgent_streams = 4;
constexpr std::size_t hardware_queues = 8;

/// A stream that waits for an event can hold up others that share its hardware queue. So once this many
/// borrowed streams are busy, work that must wait joins a stream that waits for the same.
constexpr std::size_t max_spread = 4;

/// Queued work leaves a thread its stream for this long after a launch, and leaves a few threads theirs for
/// good. So a flood takes no stream from a busy client.
constexpr std::chrono::milliseconds owners_pause(100);

std::shared_ptr<std::uint64_t> make_flag_words(backend& device, std::size_t bytes) {
  void* const memory = device.allocate(memory_kind::pinned, bytes);
  if (memory == nullptr) return nullptr;
  std::memset(memory, 0, bytes);
  return {static_cast<std::uint64_t*>(memory),
          [&device, bytes](void* unused) { device.release(memory_kind::pinned, unused, bytes); }};
}

/// It sets nothing if another thread has the slot.
stream_choice take_with_room(stream_slot& wanted) {
  // Read first. Another thread may make room at any moment, and the event after that may never come.
  const std::uint64_t oldest = wanted.retired() + 1;
  if (wanted.has_room() || wanted.make_room()) [[likely]] {
    if (!wanted.try_take()) [[unlikely]]
      return {};
    if (wanted.has_room()) [[likely]]
      return {.taken = &wanted};
    wanted.give_back();
  }
  return {.room_after = oldest <= wanted.recorded() ? fence(wanted.index(), oldest) : fence()};
}

}  // namespace

stream_pool::stream_pool(backend& device, const options& settings, device_health& health, drain_gate& work,
                         std::function<void()> after_retiring)
    : shared_{
          device, health, poller, work, wakes, [this, also = std::move(after_retiring)](stream_slot& retired) {
            also();
            offer(retired);
          }} {
  const std::size_t streams = settings.max_streams;
  normal_.end = urgent_.first = streams;
  urgent_.end = streams + std::min(streams, max_urgent_streams);
  max_owned_ = streams - std::max<std::size_t>(streams / 5, 1);
  const std::size_t total = urgent_.end + 1;
  owners_ = std::make_shared<stream_owners>(total);
  // In checking mode all ordering must pass through the backend.
  if (!settings.check) flag_words_ = make_flag_words(device, total * end_flags::bytes);
  for (std::size_t i = 0; i != total; ++i) {
    const stream_slot::shape shape{
        .index = i,
        .slots = total,
        .max_jobs = settings.max_jobs_per_stream,
        .level = i >= urgent_.first && i < urgent_.end ? priority::urgent : priority::normal,
        .flag_words = flag_words_ ? flag_words_.get() + (i * end_flags::capacity) : nullptr};
    slots_.push_back(std::make_unique<stream_slot>(shared_, shape));
  }
}

stream_pool::~stream_pool() { owners_->expired = true; }

void stream_pool::poll_all() {
  for (const auto& each : slots_) {
    if (!each->idle()) each->poll();
  }
}

void stream_pool::retire_known() {
  for (const auto& each : slots_) each->retire_known();
}

bool stream_pool::is_quiet() const noexcept {
  return std::ranges::all_of(
      slots_, [](const auto& each) { return !each->taken() && each->done() == each->recorded(); });
}

// Choosing.

bool stream_pool::is_unowned(const stream_slot& asked) const noexcept {
  return owners_->owner[asked.index()].load() == nullptr;
}

/// For a thread that has counted itself among the owners.
stream_slot* stream_pool::adopt_unowned(owned_streams& thread) {
  for (std::size_t i = normal_.first; i != normal_.end; ++i) {
    stream_slot& each = *slots_[i];
    const owned_streams* nobody = nullptr;
    if (!is_unowned(each) || each.taken() || !each.poll(each.recorded()) ||
        !owners_->owner[i].compare_exchange_strong(nobody, &thread))
      continue;
    thread.add(owners_, i);
    return &each;
  }
  return nullptr;
}

[[gnu::noinline]] stream_slot* stream_pool::adopt(owned_streams& thread) {
  if (owners_->count.load() >= max_owned_) return nullptr;
  stream_slot* const found = owners_->count++ < max_owned_ ? adopt_unowned(thread) : nullptr;
  if (found == nullptr) --owners_->count;
  return found;
}

/// Of the owned streams that are known to be idle, the one that was used longest ago. It is then nobody's.
stream_slot* stream_pool::take_from_owner(duration idle_for) {
  const auto is_done = [](const stream_slot& each) { return each.done() == each.recorded(); };
  stream_slot* oldest = nullptr;
  for (std::size_t i = normal_.first; i != normal_.end; ++i) {
    stream_slot& each = *slots_[i];
    if (is_unowned(each) || (oldest != nullptr && oldest->last_launch() <= each.last_launch())) continue;
    if (!each.taken() && is_done(each)) oldest = &each;
  }
  if (oldest == nullptr || (idle_for != duration{} && coarse_now() - oldest->last_launch() < idle_for))
    return nullptr;
  if (take_with_room(*oldest).taken == nullptr) return nullptr;
  if (!is_done(*oldest)) {
    give_back(*oldest);
    return nullptr;
  }
  owners_->disown(oldest->index(), owners_->owner[oldest->index()].load());
  oldest->stalls_for = 0;
  return oldest;
}

/// Right behind what it must follow, work needs no event and waits for nothing else. A launch waits for room
/// there, or a chain of them behind one stalled job would fill every stream in turn.
stream_choice stream_pool::take_behind_predecessor(const stream_request& request, const group& among,
                                                   const stream_slot* own) {
  stream_choice full;
  for (const fence each : request.predecessors) {
    stream_slot& candidate = of(each);
    const bool allowed =
        each.slot() >= among.first && each.slot() < among.end && (&candidate == own || is_unowned(candidate));
    if (!allowed || candidate.recorded() != each.sequence()) continue;
    const stream_choice tried = take_with_room(candidate);
    // In this order, because another job may have filled it just now, and is counted before its event is.
    const bool is_last =
        (tried.taken != nullptr || !candidate.taken()) && candidate.recorded() == each.sequence();
    if (tried.taken != nullptr && is_last) return tried;
    if (tried.taken != nullptr) give_back(candidate);
    if (tried.room_after && is_last && request.is_launch()) full = tried;
  }
  return full;
}

/// A stream that already waits for what this work will wait for, if the work should join it. Otherwise every
/// job behind one slow job, or every frame from one slow foreign stream, would block a stream of its own.
stream_slot* stream_pool::find_blocked_alike(const stream_request& request, const group& among) {
  const bool is_queued = request.runs_kernels && request.caller == nullptr;
  fence running;
  for (const fence each : request.predecessors) {
    if (is_queued && !running && !poll(each)) running = each;
  }
  if (!running && request.stalls_for == 0) return nullptr;

  stream_slot* found = nullptr;
  std::size_t busy = 0;
  for (std::size_t i = among.first; i != among.end; ++i) {
    stream_slot& each = *slots_[i];
    if (!is_unowned(each) || (running ? each.idle() : each.poll(each.recorded()))) continue;
    ++busy;
    const bool alike =
        running ? each.follows(running) : each.stalls_for.load() == request.stalls_for && each.has_room();
    if (alike && (found == nullptr || (running && i == running.slot()))) found = &each;
  }
  // A full stream is waited for too, since moving a chain of jobs to another would not make it faster.
  const bool crowded = busy >= std::min(max_spread, among.end - among.first - 1);
  return found != nullptr && (crowded || !found->has_room()) ? found : nullptr;
}

/// Jobs can follow each other within microseconds, and asking the driver about each of the last few would take
/// as long again. So it first looks for a stream that is known to have finished.
stream_slot* stream_pool::take_idle(const group& among) {
  for (const bool asks : {false, true}) {
    std::size_t tried = 0;
    for (std::size_t i = among.first; i != among.end && (asks || tried != hardware_queues); ++i) {
      stream_slot& each = *slots_[i];
      if (!is_unowned(each)) continue;
      ++tried;
      const auto is_done = [&] { return each.done() == each.recorded(); };
      if (each.taken() || !(asks ? each.poll(each.recorded()) : is_done())) continue;
      if (take_with_room(each).taken == nullptr) continue;
      if (is_done()) {
        each.stalls_for.store(0, std::memory_order_relaxed);  // a hint, which pairs with nothing
        return &each;
      }
      give_back(each);
    }
  }
  return nullptr;
}

stream_slot* stream_pool::take_any(group& among) {
  const std::size_t count = among.end - among.first;
  for (std::size_t tried = 0, turn = among.turn++; tried != count; ++tried) {
    stream_slot& each = *slots_[among.first + ((turn + tried) % count)];
    if (is_unowned(each) && take_with_room(each).taken != nullptr) return &each;
  }
  return nullptr;
}

/// The thread's own stream, else one behind a predecessor, one that is blocked alike, an idle one, an idle
/// thread's, or any.
stream_choice stream_pool::choose(const stream_request& request) {
  const bool may_use_own =
      request.caller != nullptr && request.level == priority::normal && request.stalls_for == 0;
  stream_slot* own = may_use_own ? own_slot(*request.caller) : nullptr;
  if (may_use_own && request.runs_kernels) [[likely]] {
    if (own == nullptr) [[unlikely]]
      own = adopt(*request.caller);
    if (own != nullptr) [[likely]]
      own->note_launch(request.called);
    const stream_choice tried = own != nullptr ? take_with_room(*own) : stream_choice{};
    if (tried.taken != nullptr || tried.room_after) [[likely]]
      return tried;
  }
  return borrow(request, own);
}

/// `own` is the caller's stream, if it has one that the work may use.
[[gnu::noinline]] stream_choice stream_pool::borrow(const stream_request& request, stream_slot* own) {
  group& among = request.level == priority::urgent ? urgent_ : normal_;
  const auto must_queue = [&](const retry_line& stalled) {
    return !stalled.empty() && request.came_from != &stalled;
  };
  if (own == nullptr && must_queue(among.stalled)) return {.stall_in = &among.stalled};

  const stream_choice behind = take_behind_predecessor(request, among, own);
  if (behind.taken != nullptr || behind.room_after) return behind;
  if (own != nullptr && request.predecessors.empty() && own->poll(own->recorded()) &&
      take_with_room(*own).taken != nullptr) {
    return {.taken = own};
  }
  if (stream_slot* const alike = find_blocked_alike(request, among)) {
    if (!must_queue(alike->stalled) && take_with_room(*alike).taken != nullptr) return {.taken = alike};
    if (request.caller == nullptr) return {.stall_in = &alike->stalled};
  }
  stream_slot* taken = take_idle(among);
  const bool may_take_owned =
      &among == &normal_ && (request.caller != nullptr || owners_->count.load() > normal_.end - max_owned_);
  if (taken == nullptr && may_take_owned)
    taken = take_from_owner(request.caller != nullptr ? duration{} : owners_pause);
  if (taken == nullptr) taken = take_any(among);
  return {.taken = taken, .stall_in = taken == nullptr ? &among.stalled : nullptr};
}

stream_choice stream_pool::take(const stream_request& request) {
  if (request.came_from != nullptr && request.queued != nullptr &&
      request.came_from->has_lapsed(*request.queued))
    return {.stall_in = request.came_from};
  const stream_choice choice = choose(request);
  if (choice.taken != nullptr && request.stalls_for != 0) [[unlikely]]
    choice.taken->stalls_for = request.stalls_for;
  if (request.came_from != nullptr && choice.stall_in != request.came_from) [[unlikely]]
    request.came_from->offer_to_first();
  return choice;
}

stream_slot& stream_pool::take_for_write_back(const owned_streams& thread) {
  stream_slot* const own = own_slot(thread);
  if (own != nullptr && own->poll(own->recorded()) && take_with_room(*own).taken != nullptr) return *own;
  if (stream_slot* const idle = take_idle(normal_)) return *idle;
  return take_last();
}

stream_slot& stream_pool::take_last() {
  // Only copies that wait for nothing run on the last stream, so it has room again at the speed of the bus.
  stream_slot& last = *slots_.back();
  poll_until([&] { return take_with_room(last).taken != nullptr; });
  return last;
}

stream_slot& stream_pool::take_to_follow(priority level, std::uintptr_t stalls_for) {
  stream_slot* taken = take({.predecessors = {}, .level = level, .stalls_for = stalls_for}).taken;
  poll_until([&] { return taken != nullptr || (taken = take_any(normal_)) != nullptr; });
  return *taken;
}

// Waiting for a stream.

void stream_pool::stall(waiter& stalled, retry_line& in, bool came_back, bool is_queued) {
  came_back ? in.come_back(stalled, is_queued) : in.join(stalled);
  offer_all();  // one may have come free since it looked
  poller.hurry();
}

void stream_pool::give_back(stream_slot& taken) {
  taken.give_back();
  offer(taken);
}

void stream_pool::offer(stream_slot& available) {
  retry_line& general = (available.index() < normal_.end ? normal_ : urgent_).stalled;
  if (available.stalled.empty() && general.empty()) [[likely]]
    return;
  offer_to(general, available);
}

[[gnu::noinline]] void stream_pool::offer_to(retry_line& general, stream_slot& available) {
  if (available.index() >= urgent_.end || available.taken() || !available.has_room()) return;
  available.stalled.offer_to_first();
  if (is_unowned(available)) general.offer_to_first();
}

bool stream_pool::offer_all() {
  bool waiting = !normal_.stalled.empty() || !urgent_.stalled.empty();
  for (const auto& each : slots_) {
    waiting = waiting || !each->stalled.empty();
    offer(*each);
  }
  return waiting;
}

}  // namespace tasuki::detail
