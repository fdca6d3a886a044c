#pragma once

// Scenarios on evictable buffers that are four times as large as the device's limit.

#include "programs/world.hpp"

namespace sim {

/// Four evictable buffers, and room for one.
setup evicting_setup();

void eviction(const setup& asked);
void eviction_failures();
void eviction_on_one_stream();

}  // namespace sim
