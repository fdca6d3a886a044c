#pragma once

// During a schedule `new` takes from a heap that starts empty, at the same address in every run. So whatever is
// ordered or hashed by address repeats. It fills new and freed blocks with rubbish, and reuses none.

#include <cstddef>

namespace sim {

/// Throws `std::runtime_error` if the system refuses the heap's addresses.
void open_heap();

/// Fails the schedule if a block is left.
void close_heap();

/// Chooses between this heap and the system's, and gives the earlier choice.
bool use_heap(bool simulated) noexcept;

bool is_freed(const void* address) noexcept;

}  // namespace sim
