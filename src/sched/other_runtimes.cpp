#include "sched/other_runtimes.hpp"

#include "sched/describe.hpp"

namespace tasuki::detail {
namespace {

bool is_in_doubt(task& earlier, const task& follower) {
  return &earlier.runtime() != &follower.runtime() && (!earlier.state().has_finished() || earlier.outcome());
}

stream_slot& slot_of(const task& enqueued) { return enqueued.runtime().streams.of(enqueued.position()); }

/// Null for success.
failure_ptr fate_of(task& earlier) {
  if (earlier.state().has_finished()) return earlier.outcome();
  static_cast<void>(slot_of(earlier).has_reached(earlier.position().sequence()));  // which notices a fault
  const device_health& health = earlier.runtime().health;
  return health.lost() ? std::make_shared<const failure>(health.cause()) : nullptr;
}

}  // namespace

std::uintptr_t foreign_stream_awaited(const task& follower) {
  for (const task_ptr& earlier : follower.after()) {
    if (is_in_doubt(*earlier, follower)) return reinterpret_cast<std::uintptr_t>(&slot_of(*earlier));
  }
  return 0;
}

void follow_other_runtimes(task& job, stream_slot& on) {
  for (const task_ptr& earlier : job.after()) {
    if (!is_in_doubt(*earlier, job)) continue;
    if (earlier->runtime().health.lost()) throw inherited_failure(*earlier, fate_of(*earlier));
    on.follow_foreign(slot_of(*earlier), earlier->position().sequence());
    job.state().set(task::flag::provisional);
  }
}

[[gnu::noinline]] void confirm(task& job, wake_set& ready) {
  std::vector<task_ptr> followed = job.take_predecessors();
  for (const task_ptr& earlier : followed) {
    if (!is_in_doubt(*earlier, job)) continue;
    if (const failure_ptr cause = fate_of(*earlier))
      job.fail(std::make_shared<const failure>(inherited_failure(*earlier, cause).in(describe_fully(job))));
  }
  job.release_claims(ready);
  // They may be the last that keeps their runtime, and tearing that down would hold up this stream.
  job.runtime().clean_up({std::in_place, [last = std::move(followed)]() mutable { last.clear(); }});
}

}  // namespace tasuki::detail
