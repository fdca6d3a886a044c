#include "queue/lane.hpp"

#include <bit>
#include <mutex>

#include "queue/batches.hpp"
#include "queue/endings.hpp"
#include "queue/engine.hpp"
#include "queue/progress.hpp"

namespace tasuki::detail {

lane::extras& lane::slot::extended() {
  if (!more) more = std::make_unique<extras>();
  return *more;
}

lane::lane(engine& owner, std::size_t index, priority level, std::size_t lanes, std::uint64_t* flag_words)
    : flags(flag_words),
      engine_(owner),
      index_(index),
      max_jobs_(owner.settings.max_jobs_per_stream),
      stream_(owner.device->create_stream(level)),
      last_slot_(std::bit_ceil(max_jobs_ * events_per_job) - 1),
      slots_(last_slot_ + 1),
      followed_(lanes) {
  for (slot& each : slots_) each.event = owner.device->create_event();
}

bool lane::try_take() noexcept {
  if (!try_take_quietly()) return false;
  engine_.completer.notice_work();
  return true;
}

bool lane::try_take_quietly() noexcept {
  if (taken() || taken_.exchange(true)) return false;
  prefetch_to_write(&slot_for(recorded() + 1), sizeof(slot));
  return true;
}

bool lane::follows(mark earlier) const noexcept {
  return earlier.lane() == index_ ||
         followed_[earlier.lane()].load(std::memory_order_relaxed) >= earlier.sequence();
}

void lane::follow(mark earlier) {
  if (!earlier || follows(earlier) || engine_.lanes.is_done(earlier)) return;
  engine_.device->wait(stream_, engine_.lanes.of(earlier).slot_for(earlier.sequence()).event);
  followed_[earlier.lane()].store(earlier.sequence(), std::memory_order_relaxed);
  step(event_waits);
}

void lane::retain(const hold& used) {
  extras& kept = slot_for(recorded() + 1).extended();
  kept.buffers.push_back(used.buffer);
  kept.objects.insert(kept.objects.end(), used.staging.begin(), used.staging.end());
}

void lane::retain(std::shared_ptr<const void> used) {
  slot_for(recorded() + 1).extended().objects.push_back(std::move(used));
}

void lane::bridge(stream_id ahead, stream_id behind) {
  if (bridge_event_ == nullptr) bridge_event_ = engine_.device->create_event();
  engine_.device->record(bridge_event_, ahead);
  engine_.device->wait(behind, bridge_event_);
}

void lane::record() noexcept {
  try {
    try {
      engine_.device->record(slot_for(recorded() + 1).event, stream_);
    } catch (const failure& refused) {
      if (refused.code == errc::device_lost) throw;
      // The event still says "happened" from its last round. Draining makes that true.
      engine_.device->drain(stream_);
    }
  } catch (const failure& fatal) {
    engine_.fault.declare(fatal);
  }
}

mark lane::publish(task_ptr ending) noexcept {
  const std::uint64_t sequence = recorded() + 1;
  if (ending != nullptr) {
    slot_for(sequence).job = std::move(ending);
    step(jobs_published_);
  } else {
    engine_.admissions.add();
  }
  step(recorded_);
  return {index_, sequence};
}

bool lane::has_happened(std::uint64_t sequence) {
  // Once the device is lost no event will ever happen, and every job that is retired fails.
  if (engine_.fault.lost()) return true;
  try {
    return engine_.device->has_happened(slot_for(sequence).event);
  } catch (const failure& fatal) {
    engine_.fault.declare(fatal);
    return true;
  }
}

bool lane::has_reached(std::uint64_t sequence) {
  if (done() >= sequence) return true;
  if (flags.about(sequence) != end_flags::verdict::ended && !has_happened(sequence)) return false;
  raise_to(done_, sequence);
  return true;
}

bool lane::seems_to_have_reached(std::uint64_t sequence) {
  if (done() >= sequence) return true;
  if (flags.about(sequence) == end_flags::verdict::running) return false;
  std::atomic<bool>& in_question = slot_for(sequence).in_question;
  if (in_question.load() || in_question.exchange(true)) return false;
  const bool reached = has_reached(sequence);
  in_question.store(false, std::memory_order_release);  // pairs with the exchange
  return reached;
}

void lane::retire_known() {
  retiring_.lock();
  retire_and_unlock(done());
}

void lane::tidy() {
  if (retired() < done() && retiring_.try_lock()) retire_and_unlock(done());
}

bool lane::poll(std::uint64_t sequence) {
  if (!has_reached(sequence)) return false;
  retire_through(sequence);
  return true;
}

[[gnu::noinline]] void lane::poll() {
  // A query costs ten times more when the answer is yes, and most of a lane has usually finished. So step back
  // from the newest event in growing strides, and then bisect.
  std::uint64_t happened = done();
  std::uint64_t pending = recorded() + 1;
  for (std::uint64_t stride = 1; happened + 1 < pending; stride *= 2) {
    const std::uint64_t probe = pending - std::min(stride, (pending - happened) / 2);
    (has_happened(probe) ? happened : pending) = probe;
  }
  retire_through(happened);
}

[[gnu::noinline]] bool lane::make_room() {
  // Unless the device has fallen behind, all but the last few have happened, and one query is enough.
  constexpr std::uint64_t last_few = 8;
  if (const std::uint64_t newest = recorded(); newest > retired() + (2 * last_few)) poll(newest - last_few);
  if (!has_room()) poll();
  return has_room();
}

void lane::retire_through(std::uint64_t sequence) {
  if (retired() >= sequence) return;
  raise_to(done_, sequence);
  retiring_.lock();
  retire_and_unlock(sequence);
}

void lane::retire_and_unlock(std::uint64_t sequence) {
  std::uint64_t count = 0;
  {
    const std::lock_guard lock(retiring_, std::adopt_lock);
    buffer_releases buffers;
    for (std::uint64_t next = retired() + 1; next <= sequence; ++next, ++count) {
      slot& ended = slot_for(next);
      // Queued jobs were last written on other cores. Launches are mostly retired by the thread that made them.
      if (next < sequence && ended.job && ended.job->is_queued()) {
        if (const task_ptr& following = slot_for(next + 1).job)
          prefetch_to_write(following.get(), sizeof(task));
      }
      retire(ended, buffers);
    }
  }
  engine_.admissions.leave(count);
  engine_.queue_room.serve();
  engine_.lanes.offer(*this);
}

void lane::retire(slot& ended, buffer_releases& buffers) {
  // The slot is free before the job is seen to end, so that whoever waited for it finds room on the lane.
  task_ptr job = std::move(ended.job);
  std::unique_ptr<extras> more = std::move(ended.more);
  if (job) step(jobs_retired_);
  step(retired_);
  if (job && job->kind == verb::batch) {
    finish_batch(*job, buffers);
  } else if (job) {
    finish_on_device(std::move(job), buffers);
  }
  if (!more) return;
  buffers.flush();
  more->objects.clear();
  more->buffers.clear();
  resume_together(engine_, more->watchers);
}

bool lane::watch(std::uint64_t sequence, task& watcher) {
  const std::lock_guard lock(retiring_);
  if (retired() >= sequence) return false;
  std::vector<task_ptr>& watchers = slot_for(sequence).extended().watchers;
  sweep_doomed(watchers);
  watchers.emplace_back(&watcher);
  return true;
}

void lane::for_each_job(const std::function<bool(task&, std::uint64_t)>& visit) {
  const std::lock_guard lock(retiring_);
  for (std::uint64_t next = retired() + 1, last = recorded(); next <= last; ++next) {
    const task_ptr& ending = slot_for(next).job;
    if (!ending) continue;
    for (const task_ptr& job :
         ending->load ? std::span<const task_ptr>(ending->load->jobs) : std::span(&ending, 1)) {
      if (!visit(*job, next)) return;
    }
  }
}

}  // namespace tasuki::detail
