// The kernel that follows each of the program's own.

#include "race/access_table.hpp"

using namespace tasuki::race::table;

/// Moves a table's entries to the host, and leaves the table ready for another launch.
extern "C" __global__ void hand_over(header* table, result* out) {
  const std::size_t capacity = table->given.capacity;
  const std::size_t used = table->entries < capacity ? table->entries : capacity;
  constexpr std::size_t words_per_entry = sizeof(entry) / sizeof(std::uint64_t);
  auto* const from = reinterpret_cast<std::uint64_t*>(table + 1);
  auto* const to = reinterpret_cast<std::uint64_t*>(out + 1);
  const std::size_t first = (blockIdx.x * blockDim.x) + threadIdx.x;
  const std::size_t threads = gridDim.x * blockDim.x;
  for (std::size_t i = first; i < used * words_per_entry; i += threads) {
    to[i] = from[i];
    from[i] = 0;
  }
  for (std::size_t i = first; i < 2 * capacity; i += threads) from[(capacity * words_per_entry) + i] = 0;

  __threadfence_system();
  __syncthreads();
  if (threadIdx.x != 0 ||
      atomicAdd(reinterpret_cast<unsigned long long*>(&table->blocks_done), 1) != gridDim.x - 1)
    return;
  out->entries = table->entries;
  out->had_system_atomic = table->had_system_atomic;
  table->given.marked.code = table->blocks_done = table->entries = table->had_system_atomic = 0;
  __threadfence_system();
  *static_cast<volatile std::uint64_t*>(&out->done) = 1;
}

extern "C" __global__ void warm_up(header* table) { table->entries = 0; }
