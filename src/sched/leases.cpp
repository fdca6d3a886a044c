#include "sched/leases.hpp"

#include "sched/describe.hpp"
#include "sched/endings.hpp"

namespace tasuki::detail {

void begin_host_turn(task& user) {
  user.runtime().copies.commit(user.claims(), user.facts().data_side());
  user.runtime().observers.tell(&observer::host_turn_begins, user);
  if (!user.after().empty()) user.take_predecessors();
}

view host_view(const task& user, const buffer_claim& held, const buffer_access& used) {
  view memory = memory_of(held, used, user.facts().data_side());
  user.runtime().observers.tell(&observer::redirect, held, &memory);
  return memory;
}

void grant_leases(task& lease, std::span<lease_ref> granted, const std::shared_ptr<device_turn>& turn) {
  lease.set_effects(false, true);
  lease.runtime().counts.leases.add();
  lease.count_leases();
  for (std::uint32_t i = 0; i != lease.claims().size(); ++i) {
    const std::span<buffer_access> accesses = lease.claims()[i].accesses;
    for (std::uint32_t j = 0; j != accesses.size(); ++j)
      granted[accesses[j].argument] = lease_ref(lease, i, j, turn);
  }
}

void fail_lease(task& lease, buffer_claim& held, buffer_access& used, const char* because) {
  if (used.mode == access_mode::read) return;
  lease.fail_lease(held, used,
                   std::make_shared<const failure>(errc::job_failed, describe_fully(lease) + ": " + because));
}

void end_lease(task& lease, buffer_claim& held, bool detached, device_turn* turn) {
  failure_ptr cause;
  if (!lease.end_lease(held, detached, cause)) return;
  const no_cancellation uncancellable;
  turn != nullptr ? end_turn(lease, held, turn->end(held), cause) : end_host_turn(lease, held, cause);
}

}  // namespace tasuki::detail
