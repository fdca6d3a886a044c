#pragma once

// Scenarios on a pool. Its members check that they serve one job at a time, and the world that none is lost.

#include "programs/world.hpp"

namespace sim {

/// One to three members, and buffers enough that jobs often wait for nothing else.
setup pooled_setup();

void pools();
void pool_waits();

}  // namespace sim
