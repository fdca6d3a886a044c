#include <exception>
#include <tasuki/detail/call.hpp>
#include <tasuki/detail/lease_ref.hpp>

#include "api/entry.hpp"
#include "queue/calls.hpp"
#include "queue/leases.hpp"
#include "queue/transfers.hpp"

namespace tasuki::detail {

lease_ref::lease_ref(task& owner, std::uint32_t hold, std::uint32_t use) noexcept
    : state_{.owner = task_ptr(&owner).detach(),
             .memory = view_of(owner, owner.holds[hold], owner.holds[hold].uses[use]),
             .buffer = {owner.holds[hold].buffer.get(), 0, 0},
             .hold = hold,
             .use = use,
             .exceptions_at_start = std::uncaught_exceptions(),
             .cancelled_at_start = this_thread().cancelled,
             .detached = owner.is_queued()} {}

void lease_ref::detach() noexcept {
  if (!held() || process::forked() || std::exchange(state_.detached, true)) return;
  detach_lease(*state_.owner, state_.owner->holds[state_.hold]);
}

// NOLINTNEXTLINE(bugprone-exception-escape): only if the heap fails
void lease_ref::abandon() const noexcept {
  if (!held() || process::forked()) return;
  detail::hold& part = state_.owner->holds[state_.hold];
  if (part.uses[state_.use].mode == access_mode::overwrite)
    fail_lease(*state_.owner, part, part.uses[state_.use],
               "it was abandoned before it could overwrite its range");
}

void lease_ref::end_with_scope() noexcept {
  const bool unwinding = std::uncaught_exceptions() > state_.exceptions_at_start ||
                         (!process::forked() && this_thread().cancelled && !state_.cancelled_at_start);
  end(unwinding ? "an exception ended it while it was writing" : nullptr);
}

// NOLINTNEXTLINE(bugprone-exception-escape): only if the heap fails
void lease_ref::end(const char* failed_because) noexcept {
  const state ended = std::exchange(state_, state());
  if (process::forked()) return;
  const task_ptr owner(ended.owner, false);
  hold& held = owner->holds[ended.hold];
  if (failed_because != nullptr) fail_lease(*owner, held, held.uses[ended.use], failed_because);
  end_lease(*owner, held, ended.detached);
}

void lease(const call& request, std::span<lease_ref> granted) {
  refuse_if_forked();
  take_lease(request, granted);
}

lease_ref lease_one(const buffer_ref& buffer, access_mode mode, std::source_location where) {
  if (buffer.target() == nullptr) {
    throw error(errc::invalid_argument, "lease at " + to_text(where) + ": the buffer is an empty handle");
  }
  const flat_access access{&buffer, mode};
  lease_ref granted;
  lease({*buffer.target()->runtime, {&access, 1}, call_options(), where, nullptr}, {&granted, 1});
  return granted;
}

}  // namespace tasuki::detail
