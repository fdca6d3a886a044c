#include "queue/leases.hpp"

#include <mutex>

#include "queue/describe.hpp"
#include "queue/endings.hpp"
#include "queue/trace.hpp"

namespace tasuki::detail {

void detach_lease(task& lease, hold& held) noexcept {
  const std::lock_guard lock(lease.guard);
  --held.attached;
  --lease.caller->leases;
}

void end_lease(task& lease, hold& held, use& used, bool detached, bool by_exception) {
  failure_ptr cause;
  if (by_exception && used.mode != access_mode::read) {
    cause = std::make_shared<const failure>(
        errc::job_failed, describe_fully(lease) + ": an exception ended it while it was writing");
  }
  {
    const std::lock_guard lock(lease.guard);
    if (cause) {
      used.outcome = effect::mark;
      lease.outcome = cause;
    }
    if (!detached) {
      --held.attached;
      --lease.caller->leases;
    }
    if (--held.leases != 0) return;
    cause = lease.outcome;
  }
  const no_cancellation uncancellable;
  if (trace::enabled()) trace::lease(lease, held);
  end_host_turn(lease, held, cause);
}

}  // namespace tasuki::detail
