#pragma once

// Everything that the library asks of oneTBB. The workers are the process's own, shared by all runtimes.

#include <cstddef>

namespace tasuki::detail::parallel {

/// Has oneTBB look at the machine before the library's threads exist. It would do so safely on first use, but
/// by means that ThreadSanitizer cannot see.
void start();

/// Has a worker call `run`, which must not throw, exactly once and never inside this call.
void enqueue(void (*run)());

/// Whether this thread has run a piece for `for_pieces` inside oneTBB, as a worker or as the caller.
bool helps_with_loops();

/// Call it from an exit handler if `exit` was called on a worker or in a loop. oneTBB's own finaliser takes
/// the exiting thread for an idle one of the application, and can crash (seen in 2021.8). The process then ends
/// just before that runs.
void prepare_exit_from_tbb();

/// How many calls from `enqueue` can run at once.
std::size_t workers();

/// Calls `part`, which must not throw, over pieces of [0, count), and returns when all have. The calling thread
/// takes part, so this needs no free worker.
void for_pieces(std::size_t count, void (*part)(void* context, std::size_t begin, std::size_t end),
                void* context);

}  // namespace tasuki::detail::parallel
