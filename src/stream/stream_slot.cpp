#include "stream/stream_slot.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/short_array.hpp"

namespace tasuki::detail {

stream_slot::stream_slot(const stream_context& shared, const shape& given)
    : flags(given.flag_words),
      shared_(shared),
      index_(given.index),
      max_jobs_(given.max_jobs),
      stream_(shared.device.create_stream(given.level)),
      multiprocessors_kept_from_(given.level == priority::normal ? shared.device.info().reserved_multiprocessors
                                                                 : 0),
      last_entry_(std::bit_ceil(max_jobs_ * events_per_job) - 1),
      ring_(last_entry_ + 1),
      followed_(given.slots) {
  for (entry& each : ring_) each.event = shared.device.create_event();
}

bool stream_slot::try_take() noexcept {
  if (taken() || taken_.exchange(true)) return false;
  prefetch_to_write(&entry_for(recorded() + 1), sizeof(entry));
  shared_.poller.notice_work();
  return true;
}

// Enqueueing.

bool stream_slot::follows(fence earlier) const noexcept {
  return earlier.slot() == index_ ||
         followed_[earlier.slot()].load(std::memory_order_relaxed) >= earlier.sequence();
}

void stream_slot::follow(stream_slot& other, std::uint64_t sequence) {
  if (follows({other.index_, sequence}) || other.done() >= sequence) return;
  follow_foreign(other, sequence);
  followed_[other.index_].store(sequence, std::memory_order_relaxed);
}

void stream_slot::follow_foreign(stream_slot& other, std::uint64_t sequence) {
  if (other.done() >= sequence) return;
  shared_.device.wait(stream_, other.entry_for(sequence).event);
  step(event_waits_);
}

stream_slot::retained& stream_slot::next_retained() {
  std::unique_ptr<retained>& kept = entry_for(recorded() + 1).carried.kept;
  if (!kept) kept = std::make_unique<retained>();
  return *kept;
}

void stream_slot::retain(boost::intrusive_ptr<const counted> used) {
  next_retained().counted_objects.push_back(std::move(used));
}

void stream_slot::retain(std::shared_ptr<const void> used) {
  next_retained().shared_objects.push_back(std::move(used));
}

void stream_slot::bridge(stream_id ahead, stream_id behind) {
  if (bridge_event_ == nullptr) bridge_event_ = shared_.device.create_event();
  shared_.device.record(bridge_event_, ahead);
  shared_.device.wait(behind, bridge_event_);
}

fence stream_slot::record(submission* ended) noexcept {
  const std::uint64_t sequence = recorded() + 1;
  entry& next = entry_for(sequence);
  try {
    try {
      shared_.device.record(next.event, stream_);
    } catch (const failure& refused) {
      if (refused.code == errc::device_lost) throw;
      // The event still says "happened" from its last round. Draining makes that true.
      shared_.device.drain(stream_);
    }
  } catch (const failure& fatal) {
    shared_.health.declare(fatal);
  }
  next.carried.ended = ended;
  ended != nullptr ? step(jobs_published_) : shared_.work.add();
  step(recorded_);
  return {index_, sequence};
}

// Polling.

bool stream_slot::has_happened(std::uint64_t sequence) {
  // Once the device is lost no event will ever happen, and every job that is retired fails.
  if (shared_.health.lost()) return true;
  try {
    return shared_.device.has_happened(entry_for(sequence).event);
  } catch (const failure& fatal) {
    shared_.health.declare(fatal);
    return true;
  }
}

bool stream_slot::has_reached(std::uint64_t sequence) {
  if (done() >= sequence) return true;
  if (flags.about(sequence) != end_flags::verdict::ended && !has_happened(sequence)) return false;
  raise_to(done_, sequence);
  return true;
}

bool stream_slot::seems_to_have_reached(std::uint64_t sequence) {
  if (done() >= sequence) return true;
  if (flags.about(sequence) == end_flags::verdict::running) return false;
  atomic<bool>& in_question = entry_for(sequence).in_question;
  if (in_question.load() || in_question.exchange(true)) return false;
  const bool reached = has_reached(sequence);
  in_question.store(false, std::memory_order_release);  // pairs with the exchange
  return reached;
}

bool stream_slot::poll(std::uint64_t sequence) {
  if (!has_reached(sequence)) return false;
  retire_through(sequence);
  return true;
}

void stream_slot::poll() {
  // A query costs ten times more when the answer is yes, and most of a stream has usually finished. So step
  // back from the newest event in growing strides, and then bisect.
  std::uint64_t happened = done();
  std::uint64_t pending = recorded() + 1;
  for (std::uint64_t stride = 1; happened + 1 < pending; stride *= 2) {
    const std::uint64_t probe = pending - std::min(stride, (pending - happened) / 2);
    (has_happened(probe) ? happened : pending) = probe;
  }
  raise_to(done_, happened);
  retire_through(happened);
}

[[gnu::noinline]] bool stream_slot::make_room() {
  // Unless the device has fallen behind, all but the last few have happened, and one query is enough.
  constexpr std::uint64_t last_few = 8;
  if (const std::uint64_t newest = recorded(); newest > retired() + (2 * last_few)) poll(newest - last_few);
  if (!has_room()) poll();
  return has_room();
}

[[gnu::noinline]] void stream_slot::want(std::uint64_t sequence) noexcept {
  raise_to(wanted_, sequence);
  shared_.poller.demand();
}

// Retiring.

void stream_slot::tidy() {
  if (completed_.load() == retired()) retire_through(done());
}

void stream_slot::retire_known() {
  const std::uint64_t known = done();
  retire_through(known);
  await_completed(known);
}

void stream_slot::await_completed(std::uint64_t sequence) {
  const auto has_come = [&] { return completed_.load() >= sequence; };
  if (!has_come()) completed_more_.wait_until(never, has_come);
}

void stream_slot::retire_through(std::uint64_t sequence) {
  std::uint64_t count = 0;
  while (retired() < sequence) count += retire_some(sequence);
  if (count == 0) return;
  shared_.work.leave(count);
  shared_.after_retiring(*this);
}

std::uint64_t stream_slot::retire_some(std::uint64_t up_to) {
  constexpr std::size_t most = 64;
  short_array<load, most> taken(most);
  wake_set watchers;
  std::uint64_t sequence = 0;
  {
    // The entries are free before their jobs are seen to end, so that whoever waited for one finds room.
    const lock_guard lock(guard_);
    sequence = retired();
    for (std::uint64_t next = sequence + 1; next <= up_to && taken.size() != most; ++next) {
      entry& ended = entry_for(next);
      ended.watchers.take(watchers);
      if (taken.add(std::move(ended.carried)).ended != nullptr) step(jobs_retired_);
      step(retired_);
    }
  }
  if (taken.size() == 0) return 0;

  wake_set ready;
  await_completed(sequence);
  for (load& each : taken) {
    ++sequence;
    if (each.ended != nullptr) each.ended->complete(shared_.health.lost() && sequence > done_at_loss_, ready);
    each.kept.reset();
  }
  completed_ = sequence;
  completed_more_.notify_all();
  wake_all(ready);
  shared_.wakes.wake(watchers);
  return taken.size();
}

void stream_slot::watch(std::uint64_t sequence, waiter& watcher) {
  if (const lock_guard lock(guard_); retired() < sequence) {
    entry_for(sequence).watchers.push(watcher);
  } else {
    return watcher.wake();
  }
  want(sequence);
}

void stream_slot::visit_nearest(std::uint64_t sequence,
                                const std::function<void(submission&, std::uint64_t)>& visit) {
  const lock_guard lock(guard_);
  const std::uint64_t last = recorded();
  std::uint64_t at = std::min(sequence, last);
  while (at > retired() && entry_for(at).carried.ended == nullptr) --at;
  if (at <= retired()) at = retired() + 1;
  while (at <= last && entry_for(at).carried.ended == nullptr) ++at;
  if (at <= last) visit(*entry_for(at).carried.ended, at);
}

void stream_slot::for_each_submission(const std::function<bool(submission&, std::uint64_t)>& visit) {
  const lock_guard lock(guard_);
  for (std::uint64_t next = retired() + 1, last = recorded(); next <= last; ++next) {
    submission* const each = entry_for(next).carried.ended;
    if (each != nullptr && !visit(*each, next)) return;
  }
}

}  // namespace tasuki::detail
