#pragma once

// Scenarios on groups, and on the streams that threads share.

#include "programs/world.hpp"

namespace sim {

/// Adds a few groups with small limits, and mostly makes the runtime's queue short.
setup with_groups(setup asked);

void groups();
void group_batches();
void group_waits();
void idle_owners();

}  // namespace sim
