#pragma once

// A task's side of eviction. All of these are for its owner.

#include "sched/obstacle.hpp"
#include "sched/task.hpp"

namespace tasuki::detail {

/// Holds the pages of the job's evictable buffers, and starts loading those that lack their data.
obstacle hold_pages(task& job);

/// Evicts pages until that many bytes of regions fit. The task then keeps others from loading more, until
/// `drop_pages`.
obstacle make_way(task& needy, std::size_t bytes);

/// After an obstacle from one of those that names no copy.
void await_pages(task& needy);

/// Lets go of its pages, and of its place among those that wait for some.
void drop_pages(task& user);

}  // namespace tasuki::detail
