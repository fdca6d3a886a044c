#pragma once

// Scenarios on slices of one buffer.

#include "programs/world.hpp"

namespace sim {

/// One or two buffers, whose slices often overlap and often only touch.
setup sliced_setup();

void ranges();
void range_batches();
void range_failures();
void range_neighbours();
void range_deadlocks();

}  // namespace sim
