#include "sched/places.hpp"

namespace tasuki::detail {

bool try_take_place(scheduler& runtime, const tenant& group, queue_limit& places) {
  if (places.try_take(group.id)) return true;
  if (places.has_waiters()) return false;
  runtime.streams.retire_known();  // a lease does not retire the job that it has waited for
  return places.try_take(group.id);
}

void give_back_room(task& job) {
  job.runtime().room.give_back(job.group());
  if (const auto& group = job.facts().group) group->pending.leave(job);
}

[[gnu::noinline]] obstacle take_flight(task& job) {
  tenant& group = *job.facts().group;
  bool& has_place = job.own().is_in_flight;
  has_place = has_place || try_take_place(job.runtime(), group, group.in_flight);
  if (has_place && group.is_tight()) job.expedite();
  return {.reason = has_place ? wait_reason::none : wait_reason::flight};
}

void await_flight(task& job) {
  job.runtime().memory_waits.leave(job.memory_ticket());  // others there would wait for its turn
  job.own().is_in_flight = true;                          // by the time that it is woken
  job.facts().group->in_flight.join(job);
}

void stall_in_flight(task& job, wait_reason reason) {
  // The memory may be kept by a job that needs the place. But whoever has a member must never wait for a place.
  if (reason == wait_reason::memory && job.member() == task::no_member) return leave_flight(job);
  if (reason == wait_reason::memory || reason == wait_reason::member) job.facts().group->add_stalled(job);
}

[[gnu::noinline]] void leave_flight(task& job) {
  job.own().is_in_flight = false;
  job.facts().group->remove_stalled(job);
  job.facts().group->in_flight.leave(job);
}

}  // namespace tasuki::detail
