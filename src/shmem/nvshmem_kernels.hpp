#pragma once

// NVSHMEM's atomics work only in kernels: those of its host interface print an error and change nothing.

#include "shmem/fabric.hpp"

namespace tasuki::detail::nvshmem {

/// Loads them, since a first launch would wait for every running kernel.
void load_kernels();

void post(stream on, note* place, const note& mine);
void collect(stream on, note* board, device_span<note> into);
void find_routes(stream on, device_span<atomic_routes> into);
void apply(stream on, const atomic_order& order);

}  // namespace tasuki::detail::nvshmem
