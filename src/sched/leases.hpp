#pragma once

// The host's turn on a task's buffers, and the handles of any lease.

#include "sched/device_turn.hpp"

namespace tasuki::detail {

/// For a task that has started on the host. It makes the data ready for users' code.
void begin_host_turn(task& user);

/// Where users' code on the host is to reach an access's bytes.
view host_view(const task& user, const buffer_claim& held, const buffer_access& used);

/// Turns the host's turn, or that one, into one lease per access. Those of a queued job start detached.
void grant_leases(task& lease, std::span<lease_ref> granted,
                  const std::shared_ptr<device_turn>& turn = nullptr);

/// Has the end of a write lease mark its range as failed.
void fail_lease(task& lease, buffer_claim& held, buffer_access& used, const char* because);

void end_lease(task& lease, buffer_claim& held, bool detached, device_turn* turn);

}  // namespace tasuki::detail
