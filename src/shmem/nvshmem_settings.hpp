#pragma once

// What NVSHMEM is going to do, worked out from its environment variables.

#include <cstddef>

#include "shmem/collectives.hpp"

namespace tasuki::detail::nvshmem {

/// Open MPI lacks NVSHMEM's default way to start, and each process would take itself for the only one.
bool must_ask_for_mpi();

/// Throws `unsupported` if the plugin for that start cannot be loaded. NVSHMEM would abort.
void check_plugin(bool by_id, const call_site& call);

/// The most that it can allocate without ending the process, given so much free device memory.
std::size_t largest_heap(std::size_t free_bytes);

}  // namespace tasuki::detail::nvshmem
