#pragma once

// The handles of a granted lease. Each access has one, and a buffer's claim ends with the last on that buffer.

#include "queue/task.hpp"

namespace tasuki::detail {

/// Turns the host's turn into one lease per access. Those of a queued job start detached.
void grant_leases(task& lease, std::span<lease_ref> granted);

void detach_lease(task& lease, hold& held) noexcept;

/// Has the end of a write lease mark its range as failed.
void fail_lease(task& lease, hold& held, use& used, const char* because);

void end_lease(task& lease, hold& held, bool detached);

}  // namespace tasuki::detail
