#include "queue/leases.hpp"

#include <mutex>

#include "queue/describe.hpp"
#include "queue/endings.hpp"
#include "queue/engine.hpp"
#include "queue/trace.hpp"

namespace tasuki::detail {

void grant_leases(task& lease, std::span<lease_ref> granted) {
  const bool attached = !lease.is_queued();
  set_outcomes(lease, false, true);
  if (attached) lease.caller->leases += lease.uses.size();
  lease.runtime->counts.leases.add();
  {
    const std::lock_guard lock(lease.guard);
    for (hold& each : lease.holds) {
      each.leases = static_cast<std::uint32_t>(each.uses.size());
      each.attached = attached ? each.leases : 0;
    }
    lease.after.clear();
  }
  for (std::uint32_t i = 0; i != lease.holds.size(); ++i) {
    const std::span<use> uses = lease.holds[i].uses;
    for (std::uint32_t j = 0; j != uses.size(); ++j) granted[uses[j].argument] = lease_ref(lease, i, j);
  }
}

void detach_lease(task& lease, hold& held) noexcept {
  const std::lock_guard lock(lease.guard);
  --held.attached;
  --lease.caller->leases;
}

void fail_lease(task& lease, hold& held, use& used, const char* because) {
  if (used.mode == access_mode::read) return;
  auto cause = std::make_shared<const failure>(errc::job_failed, describe_fully(lease) + ": " + because);
  const std::lock_guard lock(lease.guard);
  used.outcome = effect::mark;
  held.inherited = std::move(cause);  // for whichever of the leases on this buffer ends last
}

void end_lease(task& lease, hold& held, bool detached) {
  failure_ptr cause;
  {
    const std::lock_guard lock(lease.guard);
    if (!detached) {
      --held.attached;
      --lease.caller->leases;
    }
    if (--held.leases != 0) return;
    cause = held.inherited;
  }
  const no_cancellation uncancellable;
  if (trace::enabled()) trace::lease(lease, held);
  end_host_turn(lease, held, cause);
}

}  // namespace tasuki::detail
