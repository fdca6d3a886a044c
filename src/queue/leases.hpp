#pragma once

// The handles of a granted lease. Each access has one, and a buffer's claim ends with the last on that buffer.

#include "queue/task.hpp"

namespace tasuki::detail {

/// Turns the host's turn into one lease per access. Those of a queued job start detached.
void grant_leases(task& lease, std::span<lease_ref> granted);

void detach_lease(task& lease, hold& held) noexcept;

/// A reason marks the range of a write as failed.
void end_lease(task& lease, hold& held, use& used, bool detached, const char* failed_because);

}  // namespace tasuki::detail
