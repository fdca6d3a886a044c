#include <exception>
#include <tasuki/detail/bindings.hpp>
#include <tasuki/detail/lease_ref.hpp>

#include "hooks/intercept.hpp"
#include "runtime/entry.hpp"
#include "sched/calls.hpp"
#include "sched/leases.hpp"

namespace tasuki::detail {

lease_ref::lease_ref(task& owner, std::uint32_t hold, std::uint32_t use,
                     std::shared_ptr<device_turn> turn) noexcept
    : state_{.owner = task_ptr(&owner).detach(),
             .memory = host_view(owner, owner.claims()[hold], owner.claims()[hold].accesses[use]),
             .buffer = {owner.claims()[hold].buffer.get(), 0, 0},
             .turn = std::move(turn),
             .hold = hold,
             .use = use,
             .exceptions_at_start = std::uncaught_exceptions(),
             .cancelled_at_start = this_thread().cancelled,
             .detached = owner.facts().is_queued()} {}

void lease_ref::detach() noexcept {
  if (!held() || process::forked() || std::exchange(state_.detached, true)) return;
  state_.owner->detach_lease(state_.owner->claims()[state_.hold]);
}

void lease_ref::check_may_travel() const {
  if (state_.turn && state_.turn->foreign == hooks::resolved(nullptr, hooks::null_means::per_thread)) {
    throw error(errc::invalid_argument,
                describe(*state_.owner) +
                    " cannot be detached: on another thread, cudaStreamPerThread is another stream");
  }
}

// NOLINTNEXTLINE(bugprone-exception-escape): only if the heap fails
void lease_ref::abandon() const noexcept {
  if (!held() || process::forked()) return;
  detail::buffer_claim& part = state_.owner->claims()[state_.hold];
  if (part.accesses[state_.use].mode == access_mode::overwrite)
    fail_lease(*state_.owner, part, part.accesses[state_.use],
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
  buffer_claim& held = owner->claims()[ended.hold];
  if (failed_because != nullptr) fail_lease(*owner, held, held.accesses[ended.use], failed_because);
  end_lease(*owner, held, ended.detached, ended.turn.get());
}

void lease(const call& request, std::span<lease_ref> granted) {
  refuse_if_forked();
  take_lease(request.runtime, request, granted);
}

lease_ref lease_one(const buffer_ref& buffer, access_mode mode, std::source_location where) {
  if (buffer.target() == nullptr) {
    throw error(errc::invalid_argument, "lease at " + to_text(where) + ": the buffer is an empty handle");
  }
  const flat_access access{&buffer, mode};
  lease_ref granted;
  lease({engine::of(*buffer.target()), {&access, 1}, call_options(), where, nullptr}, {&granted, 1});
  return granted;
}

std::shared_ptr<const void> keep_host_memory(const buffer_ref& part) {
  storage& data = part.target()->data;
  using kept = std::pair<buffer_ref, std::vector<staging_ptr>>;
  if (process::forked()) return std::make_shared<kept>(part, kept::second_type());
  auto all = std::make_shared<kept>(part, data.staging_over({part.offset(), part.offset() + part.bytes()}));
  for (const staging_ptr& each : all->second) each->pinned.set_kept();
  return all;
}

}  // namespace tasuki::detail
