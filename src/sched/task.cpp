#include "sched/task.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

#include "base/text.hpp"

namespace tasuki::detail {
namespace {

[[gnu::noinline]] std::string copy_of(const std::string& name) { return name; }

call_facts facts_of(scheduler& runtime, const call& request, verb called, thread_record& caller) {
  const call_options& options = request.options;
  const bool has_timeout = options.timeout != std::chrono::nanoseconds::max();
  return {
      .kind = called,
      .level = options.priority,
      .droppable = options.droppable,
      .when_ready = options.when_ready || request.pool != nullptr,
      .in_place = options.in_place,
      .lends_device_memory = options.lends_device_memory,
      .may_wait = request.refused == nullptr,
      .id = runtime.next_number(caller),
      .thread_number = caller.number,
      .shown_as = request.shown_as,
      .where = request.where,
      .name = options.name.empty() ? std::string() : copy_of(options.name),
      .group = options.group ? internals::of(*options.group) : nullptr,
      .created = options.group ? clock::now() : coarse_now(),
      .deadline = has_timeout ? std::min(options.deadline, clock::now() + options.timeout) : options.deadline,
      .stalls_for = options.stalls_for};
}

[[noreturn, gnu::cold, gnu::noinline]] void refuse_access(const call& request, const flat_access& refused) {
  const tracked_buffer* const target = refused.buffer->target();
  const std::ptrdiff_t index = &refused - request.accesses.data();
  throw failure(errc::invalid_argument, target != nullptr
                                            ? describe(*target) + " belongs to another runtime"
                                            : concat("buffer or token ", index + 1, " of ",
                                                     request.accesses.size(), " is an empty handle"));
}

[[gnu::noinline]] void sort_for_locking(std::span<buffer_access> accesses, std::span<const flat_access> given) {
  const auto order = [&](const buffer_access& each) {
    // Empty slices come first, so that they part no accesses that overlap.
    return std::tuple(given[each.argument].buffer->target()->id, !each.range.empty(), each.range.begin);
  };
  if (!std::ranges::is_sorted(accesses, {}, order)) std::ranges::sort(accesses, {}, order);
}

void drop_buffer(buffer_claim& held) {
  held.staging.reset();
  held.buffer.reset();
}

}  // namespace

task::task(scheduler& runtime, const call& request, verb called, thread_record& calling_thread)
    : job_group(runtime, [&] { return facts_of(runtime, request, called, calling_thread); }),
      caller_(calling_thread),
      accesses_(request.accesses.size()),
      claims_(request.accesses.size()) {
  progress_.has_memory = progress_.copies_started = facts().in_place;
  if (called != verb::launch) keep_runtime();
  if (facts().is_lease() || called == verb::lease_then) kept_caller_ = &calling_thread;
  if (facts().level != priority::normal || !request.options.after.empty() || request.options.group) [[unlikely]]
    apply(request.options);
  for (const flat_access& each : request.accesses) {
    const tracked_buffer* const target = each.buffer->target();
    if (target == nullptr || target->owner.get() != &runtime) [[unlikely]]
      refuse_access(request, each);
  }
  add_claims(request.accesses);
}

[[gnu::noinline]] void task::apply(const call_options& options) {
  if (options.priority > priority::urgent)
    throw failure(errc::invalid_argument, "the priority is neither normal nor urgent");
  if (options.group && !*options.group) throw failure(errc::invalid_argument, "the group is an empty handle");
  if (options.group && facts().group->runtime_number != runtime().number)
    throw failure(errc::invalid_argument, "its group belongs to another runtime");
  for (const job& earlier : options.after) {
    if (!earlier) throw failure(errc::invalid_argument, ".after was given an empty job handle");
    after_.emplace_back(internals::of(earlier));
  }
}

void task::add_claims(std::span<const flat_access> given) {
  for (std::uint32_t i = 0; i != given.size(); ++i) {
    const buffer_ref& part = *given[i].buffer;
    accesses_.add(buffer_access{{part.offset(), part.offset() + part.bytes()}, given[i].mode, effect::none, i});
  }
  const auto target_of = [&](const buffer_access& each) { return given[each.argument].buffer->target(); };
  if (given.size() > 1) sort_for_locking(accesses(), given);

  buffer_claim* last = nullptr;
  for (buffer_access& each : accesses_) {
    tracked_buffer* const target = target_of(each);
    if (last == nullptr || last->buffer != target || !(last->whole || last->range.overlaps(each.range)))
        [[likely]] {
      last = &claims_.add(target);
      last->owner = this;
      last->ungranted = &ungranted_;
    }
    last->add(each, target->data.bytes());
    if (target->data.is_paged()) [[unlikely]]
      progress_.uses_pages = facts().runs_on() == side::device;
  }
}

const std::shared_ptr<scheduler>& task::keep_runtime() {
  if (!kept_runtime_) kept_runtime_ = runtime().share();
  return kept_runtime_;
}

// Waking.

void task::note_wait(wait_reason reason, fence event) noexcept {
  // Published by the release of ownership, or by the lock of the list of sleepers.
  last_event_.store(event, std::memory_order_relaxed);
  last_wait_.store(reason, std::memory_order_relaxed);
}

// NOLINTNEXTLINE(bugprone-exception-escape): only if the heap fails
void task::wake() noexcept {
  if (state_.wake()) {
    schedule();
  } else {
    changed_.notify_all();
  }
}

void task::schedule() {
  if (last_wait() == wait_reason::worker) {
    workers::post(*this, facts().level);
  } else {
    runtime().dispatch.push(*this, facts().level);
  }
  // Whoever aborts it says so first and looks in the queue second, so one of us takes it out.
  if (state_.is_aborted()) unschedule();
}

void task::unschedule() noexcept {
  if (last_wait() == wait_reason::worker) {
    workers::remove(*this, facts().level);
  } else {
    runtime().dispatch.remove(*this, facts().level);
  }
}

void task::expedite() noexcept {
  {
    const lock_guard lock(guard_);  // so that `publish` sees the flag, or this sees the position
    state_.set(flag::awaited);
  }
  if (const fence end = position()) runtime().streams.want(end);
}

bool task::may_be_followed_by(const task& follower) const noexcept {
  // One that follows another runtime's job waits with its whole stream, so it must not be in a batch. It
  // is also provisional, which a lease cannot be.
  const bool can_reach = &follower.runtime() == &runtime() ||
                         (follower.runtime().info.kind == runtime().info.kind && !follower.facts().when_ready &&
                          !follower.work_.kind && !follower.facts().is_lease());
  const bool by_event =
      follower.facts().runs_on() == side::device && can_reach && position() && !state_.has(flag::provisional);
  return state_.has_finished() || by_event;
}

void task::add_follower(task& follower) {
  if (const lock_guard lock(guard_); !may_be_followed_by(follower)) {
    followers_.push(follower);
  } else {
    return follower.wake();
  }
  expedite();
}

// Ending.

void task::set_effects(bool failed, bool body_ran) noexcept {
  for (buffer_access& each : accesses_) {
    if (each.mode == access_mode::overwrite) {
      each.outcome = failed ? effect::mark : effect::clear;
    } else if (each.mode == access_mode::write && failed && (body_ran || !facts().droppable)) {
      each.outcome = effect::mark;
    }
  }
}

void task::fail(failure_ptr cause, bool replaces) {
  const lock_guard lock(guard_);
  if (replaces || !outcome_) outcome_.swap(cause);
}

// NOLINTNEXTLINE(bugprone-exception-escape): only if the heap fails
void task::publish(fence end, wake_set& ready) noexcept {
  const lock_guard lock(guard_);
  // Whoever gets a buffer next may look at the job's handle at once. Whoever finishes the job waits for this,
  // and then for the guard. The release pairs with any load.
  position_.store(end, std::memory_order_release);
  if (state_.has(flag::provisional)) [[unlikely]]
    return runtime().streams.want(end);
  release_claims_locked(end, ready);
  if (!followers_.empty()) [[unlikely]]
    followers_.take(ready);
  if (state_.has(flag::awaited)) [[unlikely]]
    runtime().streams.want(end);
}

void task::release_claims_locked(fence end, wake_set& ready) {
  set_effects(outcome_ != nullptr, true);
  const ending how{true, end, outcome_};
  for (buffer_claim& each : claims_) each.target->release(each, how, ready);
}

void task::release_claims(wake_set& ready) {
  const lock_guard lock(guard_);
  release_claims_locked(position(), ready);
}

void task::lend_to(task& user) TASUKI_UNANALYSED {
  borrower_ = &user;
  user.after_.emplace_back(this);
  state_.set(flag::error_read);  // a failure carries over
}

task_ptr task::borrower() {
  const lock_guard lock(guard_);
  return borrower_;
}

void task::let_go(buffer_claim& held) {
  const lock_guard lock(guard_);
  drop_buffer(held);
}

task::aftermath task::finish(void (*last_step)(task&, const failure_ptr&), wake_set& ready) {
  aftermath left;
  bool awaited = false;
  {
    const lock_guard lock(guard_);
    if (facts().kind != verb::lease_then || !state_.has_started()) std::ranges::for_each(claims_, drop_buffer);
    left.predecessors.swap(after_);
    left.callbacks.swap(callbacks_);
    followers_.take(ready);
    last_step(*this, outcome_);
    awaited = state_.finish();
  }
  if (awaited) changed_.notify_all();
  return left;
}

bool task::add_callback(job_callback& callback) {
  const lock_guard lock(guard_);
  if (state_.has_finished()) return false;
  callbacks_.push_back(std::move(callback));
  return true;
}

runnable_ptr task::exchange_disposal(runnable_ptr posted) {
  const lock_guard lock(guard_);
  return std::exchange(disposal_, std::move(posted));
}

// What other threads look at.

[[gnu::noinline]] std::vector<task_ptr> task::take_predecessors() {
  const lock_guard lock(guard_);
  return std::exchange(after_, {});
}

std::vector<task_ptr> task::predecessors() {
  const lock_guard lock(guard_);
  return after_;
}

failure_ptr task::failure_so_far() {
  const lock_guard lock(guard_);
  return outcome_;
}

std::vector<std::pair<const buffer_claim*, buffer_ptr>> task::buffers() {
  std::vector<std::pair<const buffer_claim*, buffer_ptr>> found;
  const lock_guard lock(guard_);
  for (const buffer_claim& each : claims_) {
    if (each.buffer) found.emplace_back(&each, each.buffer);
  }
  return found;
}

std::shared_ptr<member_pool> task::exchange_pool(std::shared_ptr<member_pool> named) {
  const lock_guard lock(guard_);
  return std::exchange(pool_, std::move(named));
}

std::shared_ptr<member_pool> task::shared_pool() {
  const lock_guard lock(guard_);
  return pool_;
}

bool task::is_placed() {
  const lock_guard lock(guard_);
  return std::ranges::any_of(claims_, [](const buffer_claim& each) {
    return each.buffer && each.target->standing_of(each).place != 0;
  });
}

void task::set_staging(buffer_claim& held, staging_ptr area) {
  const lock_guard lock(guard_);
  held.staging.swap(area);
}

staging_ptr task::staging_of(const buffer_claim& held) {
  const lock_guard lock(guard_);
  return held.staging;
}

task::claim_status task::status_of(const buffer_claim& held) {
  const lock_guard lock(guard_);
  return {held.leases != 0, held.attached != 0};
}

// Leases.

void task::count_leases() {
  const bool attached = !facts().is_queued();
  const lock_guard lock(guard_);
  for (buffer_claim& each : claims_) {
    each.leases = static_cast<std::uint32_t>(each.accesses.size());
    each.attached = attached ? each.leases : 0;
    attached_leases_ += each.attached;
  }
  if (attached_leases_ != 0) caller_.add_lease(*this);
}

void task::detach_locked(buffer_claim& held) noexcept {
  --held.attached;
  if (--attached_leases_ == 0) caller_.remove_lease(*this);
}

void task::detach_lease(buffer_claim& held) noexcept {
  const lock_guard lock(guard_);
  detach_locked(held);
}

void task::fail_lease(buffer_claim& held, buffer_access& used, failure_ptr cause) {
  const lock_guard lock(guard_);
  used.outcome = effect::mark;
  held.lease_failure.swap(cause);
}

bool task::end_lease(buffer_claim& held, bool detached, failure_ptr& cause) noexcept {
  const lock_guard lock(guard_);
  if (!detached) detach_locked(held);
  if (--held.leases != 0) return false;
  cause = held.lease_failure;
  return true;
}

}  // namespace tasuki::detail
