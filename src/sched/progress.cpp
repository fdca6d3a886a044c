#include "sched/progress.hpp"

#include <algorithm>
#include <utility>

#include "base/scope_exit.hpp"
#include "sched/describe.hpp"
#include "sched/endings.hpp"
#include "sched/member_pool.hpp"
#include "sched/other_runtimes.hpp"
#include "sched/paging.hpp"
#include "sched/places.hpp"

namespace tasuki::detail {
namespace {

[[noreturn, gnu::cold, gnu::noinline]] void inherit_marks(const buffer_claim& marked) {
  throw inherited_failure("part or all of its range of " + describe(*marked.buffer) +
                              " is marked as failed until an overwrite or clear_error()",
                          marked.inherited);
}

void abort_if_late(task& job) {
  if (job.facts().deadline != never && clock::now() >= job.facts().deadline) job.state().abort(errc::timed_out);
}

[[gnu::noinline]] obstacle take_memory(task& needy) {
  const bool is_birth = needy.facts().kind == verb::make_buffer;
  memory_needs needs = is_birth ? memory_needs::at_birth(needy.claims().front().buffer->data)
                                : memory_needs::of(needy.claims(), needy.facts().data_side());
  using enum memory_queue::manner;
  const memory_queue::manner callers = needy.facts().level == priority::urgent ? urgent : in_turn;
  const memory_queue::manner how = needy.own().placed || needy.caller().holds_something() ? any_time : callers;
  scope_exit let_others_load([&] { needy.runtime().pages.leave(needy); });
  for (;;) {
    const heap::outlook verdict =
        needy.runtime().memory_waits.provide(needy, needy.memory_ticket(), needs, how);
    if (verdict == heap::outlook::fits) break;
    if (verdict == heap::outlook::later) return {.reason = wait_reason::memory};
    if (const obstacle evicting = make_way(needy, needs.missing_bytes())) {
      let_others_load.dismiss();
      return evicting;
    }
  }
  // Only now that it has left the queue, so that the deadlock check never takes bytes that it is about to let
  // go of for stuck behind it.
  for (auto& [held, area] : needs.staging) needy.set_staging(*held, std::move(area));
  needy.own().has_memory = true;
  return {};
}

obstacle await_memory(task& needy) {
  const auto is_there = [](const buffer_claim& each) {
    return !each.buffer->data.home(side::device).missing();
  };
  bool& known = needy.own().has_memory;
  // One that has waited must leave where it did.
  known = known || (needy.facts().runs_on() == side::device && !needy.own().sought_memory &&
                    std::ranges::all_of(needy.claims(), is_there));
  if (known) [[likely]]
    return {};
  needy.own().sought_memory = true;
  return take_memory(needy);
}

/// False if it must wait for the first that it has not passed.
[[gnu::noinline]] bool pass_predecessors(task& follower) {
  const std::vector<task_ptr>& all = follower.after();
  std::uint32_t& passed = follower.own().predecessors_passed;
  if (passed == all.size()) return true;
  for (; passed != all.size(); ++passed) {
    task& earlier = *all[passed];
    if (const fence position = earlier.position(); position && !earlier.may_be_followed_by(follower))
      earlier.runtime().streams.poll(position);
    if (!earlier.may_be_followed_by(follower)) return false;
  }
  // Only now, so that a job waits for all of them whatever their order, which is what the deadlock check
  // assumes.
  for (const task_ptr& earlier : all) {
    if (const failure_ptr cause = earlier->failure_so_far()) throw inherited_failure(*earlier, cause);
  }
  return true;
}

void check_data(const task& user) {
  for (const buffer_claim& each : user.claims()) {
    if (each.inherited) [[unlikely]]
      inherit_marks(each);
  }
}

[[gnu::noinline]] obstacle first_unfinished(const task& follower, const fence_set& fences) {
  const call_facts& facts = follower.facts();
  const bool looks_again = facts.is_patient() && !facts.is_queued();
  for (const fence each : fences) {
    stream_slot& on = follower.runtime().streams.of(each);
    const bool reached =
        looks_again ? on.seems_to_have_reached(each.sequence()) : on.has_reached(each.sequence());
    if (!reached) return {.reason = wait_reason::device, .event = each};
  }
  return {};
}

obstacle take_stream(task& taker, const fence_set& predecessors) {
  const call_facts& facts = taker.facts();
  task::progress& own = taker.own();
  retry_line* const came_from = own.stalled_in;
  // Behind its thread's other work, a job would keep its member idle.
  const bool borrows = facts.is_queued() || taker.member() != task::no_member;
  const stream_choice choice = taker.runtime().streams.take(
      {.predecessors = predecessors,
       .level = facts.level,
       .runs_kernels = facts.runs_on() == side::device,
       .caller = borrows ? nullptr : &taker.caller().streams,
       .stalls_for = facts.kind == verb::submit ? foreign_stream_awaited(taker) : facts.stalls_for,
       .came_from = came_from,
       .queued = facts.is_queued() ? &taker : nullptr,
       .called = facts.created});
  own.taken = choice.taken;
  own.stalled_in = choice.stall_in;
  if (choice.taken != nullptr) [[likely]]
    return {};
  if (choice.room_after) return {.reason = wait_reason::full_stream, .event = choice.room_after};
  return {
      .reason = wait_reason::no_stream, .keeps_place = choice.stall_in == came_from, .line = choice.stall_in};
}

/// A queued batched job needs no place of its own, since its batch takes one. But one that has left its batch
/// to wait for pages does, or it could lose them again each time that it waits for a place.
obstacle await_group(task& job) {
  if (!job.facts().group || job.facts().runs_on() == side::host) [[likely]]
    return {};
  const bool left_its_batch = job.own().met_its_batch && job.last_wait() == wait_reason::pages;
  return job.work().kind && !left_its_batch ? obstacle{} : take_flight(job);
}

/// For the host and for `when_ready`: waits for the task's predecessors to end on the device, for its group to
/// have room there, and then for a member of its pool.
[[gnu::noinline]] obstacle await_readiness(task& follower) {
  fence_set predecessors;
  add_predecessors(follower, predecessors);
  if (const obstacle running = first_unfinished(follower, predecessors)) return running;
  if (const obstacle full = await_group(follower)) return full;
  const bool lacks_member = follower.pool() != nullptr && !follower.pool()->try_take(follower);
  follower.runtime().health.check();  // last, because a lost device makes every fence look finished
  return {.reason = lacks_member ? wait_reason::member : wait_reason::none};
}

obstacle advance_on_device(task& job) {
  scheduler& runtime = job.runtime();
  const call_facts& facts = job.facts();
  if (const obstacle unready = facts.when_ready ? await_readiness(job) : await_group(job)) [[unlikely]]
    return unready;
  if (job.own().uses_pages && (!job.work().kind || job.own().met_its_batch)) [[unlikely]] {
    if (const obstacle lacking = hold_pages(job)) return lacking;
  }
  if (job.work().kind) [[unlikely]]
    return {.reason = wait_reason::batch};
  // A launch goes to its thread's own stream whatever it follows, so the common case skips this.
  const bool on_own_stream = facts.kind == verb::launch && facts.level == priority::normal &&
                             facts.stalls_for == 0 && runtime.streams.own_slot(job.caller().streams) != nullptr;
  fence_set predecessors;
  if (!facts.when_ready && !on_own_stream) [[unlikely]]
    add_predecessors(job, predecessors);
  if (job.own().taken == nullptr) [[likely]] {
    const obstacle no_stream = take_stream(job, predecessors);
    if (no_stream || !facts.when_ready || facts.stalls_for == 0) [[likely]]
      return no_stream;
  }
  // Its body waits for its own work, so it waits for others' work here, where its time limit holds.
  const fence earlier(job.own().taken->index(), job.own().taken->recorded());
  return runtime.streams.poll(earlier) ? obstacle{} : obstacle{.reason = wait_reason::device, .event = earlier};
}

obstacle fetch_data(task& user) {
  scheduler& runtime = user.runtime();
  fence_set predecessors;
  const transfers::download plan = user.facts().lends_device_memory
                                       ? transfers::download::aside
                                       : runtime.copies.plan_download(user.claims(), predecessors);
  if (plan == transfers::download::none) return {};
  claim_pointers claims;
  add_pointers(user.claims(), claims);
  if (plan != transfers::download::behind) {
    if (const obstacle running = first_unfinished(user, predecessors)) return running;
    predecessors.clear();
  }
  if (plan == transfers::download::aside) {
    runtime.copies.copy_aside(claims, user.facts().data_side(), this_thread().streams);
    return {};
  }
  // Every closed loop passes here once per request.
  const bool may_queue = user.facts().may_wait && !user.facts().is_queued();
  runtime.download_turns.enter(may_queue ? runtime.settings.spin : std::chrono::microseconds(0),
                               user.facts().deadline);
  const scope_exit next_turn([&] { runtime.download_turns.leave(); });
  if (const obstacle no_stream = take_stream(user, predecessors)) return no_stream;
  stream_slot& on = *std::exchange(user.own().taken, nullptr);
  const scope_exit give_back([&] { runtime.streams.give_back(on); });
  runtime.copies.start_copies(claims, side::host, on);
  return {};
}

[[gnu::noinline]] obstacle advance_on_host(task& user) {
  if (!user.own().copies_started) {
    if (const obstacle no_stream = fetch_data(user)) return no_stream;
    user.own().copies_started = true;
  }
  if (const obstacle unready = await_readiness(user)) return unready;
  return {.reason = user.facts().is_queued() ? wait_reason::worker : wait_reason::none};
}

}  // namespace

bool place(task& placed) {
  const auto result = resource::place(placed.claims(), placed.facts().may_wait || placed.facts().is_queued());
  placed.own().placed = result != resource::placed::refused;
  return result == resource::placed::granted;
}

obstacle advance(task& advanced) {
  advanced.runtime().health.check();
  if (!advanced.own().placed) [[likely]] {
    // A caller waits for memory before it takes its place, where that holds up nobody.
    if (const obstacle lacking = await_memory(advanced)) [[unlikely]]
      return lacking;
    if (advanced.facts().kind == verb::make_buffer) return {};
    if (!place(advanced)) [[unlikely]]
      return {.reason = wait_reason::claims};
  }
  if (!advanced.after().empty() && !pass_predecessors(advanced)) [[unlikely]]
    return {.reason = wait_reason::predecessor};
  check_data(advanced);
  if (const obstacle lacking = await_memory(advanced)) return lacking;
  return advanced.facts().runs_on() == side::device ? advance_on_device(advanced) : advance_on_host(advanced);
}

void park(task& parked, const obstacle& at) {
  scheduler& runtime = parked.runtime();
  parked.note_wait(at.reason, at.event);
  if (parked.own().uses_pages && at.reason != wait_reason::pages) drop_pages(parked);
  if (parked.own().is_in_flight) stall_in_flight(parked, at.reason);
  switch (at.reason) {
    case wait_reason::none:
    case wait_reason::claims:  // the last grant wakes it
    case wait_reason::batch:   // its batch takes it as it is
      return;
    case wait_reason::room:
      runtime.room.join(parked);
      if (runtime.room.is_small()) runtime.streams.poller.hurry();
      return;
    case wait_reason::pending:
      return parked.facts().group->pending.join(parked);
    case wait_reason::flight:
      return await_flight(parked);
    case wait_reason::memory:  // it is in the memory queue already
      runtime.streams.poller.hurry();
      return runtime.watch_memory_waits();
    case wait_reason::pages:
      if (at.event) return runtime.streams.of(at.event).watch(at.event.sequence(), parked);
      await_pages(parked);
      return runtime.streams.poller.hurry();
    case wait_reason::predecessor:
      return parked.after()[parked.own().predecessors_passed]->add_follower(parked);
    case wait_reason::device:
    case wait_reason::full_stream:
      return runtime.streams.of(at.event).watch(at.event.sequence(), parked);
    case wait_reason::member:
      return parked.pool()->join(parked);
    case wait_reason::no_stream:
      return runtime.streams.stall(parked, *at.line, at.keeps_place, parked.facts().is_queued());
    case wait_reason::worker:  // it is ready, for another queue
      return parked.wake();
  }
}

bool advance_queued(task& job, wait_reason goal) {
  obstacle next;
  try {
    next = advance(job);
  } catch (const failure& why) {
    // Jobs that share a deadline all expire, although the timer ends one before it comes to the next.
    abort_if_late(job);
    fail_unrun(job, why);
    return false;
  }
  if (next.reason == goal) return true;
  const std::shared_ptr<batch_inlet> kind = next.reason == wait_reason::batch ? job.work().kind : nullptr;
  if (kind && !job.own().pages.empty()) {
    kind->send_alone(job);
    return false;
  }
  park(job, next);
  if (release(job) && kind) kind->add(job);
  return false;
}

bool release(task& job) {
  const task_state::released result = job.state().release();
  if (result == task_state::released::ready) job.schedule();
  if (result == task_state::released::aborted) fail_unrun(job, failure_of_abort(job));
  return result != task_state::released::aborted;
}

bool start_queued(task& job) {
  abort_if_late(job);
  if (job.runtime().health.lost()) job.state().abort(errc::device_lost);
  if (job.start()) return true;
  fail_unrun(job, failure_of_abort(job));
  return false;
}

[[gnu::noinline]] void add_predecessors(task& follower, fence_set& into) {
  for (const task_ptr& earlier : follower.after()) {
    if (!earlier->state().has_finished() && &earlier->runtime() == &follower.runtime())
      into.add(earlier->position());
  }
  follower.runtime().copies.add_predecessors(follower.claims(), follower.facts().data_side(), into);
}

}  // namespace tasuki::detail
