#pragma once

// A shared library of a user's, which has a CUDA runtime and so a last error of its own.

#include <tasuki/tasuki.hpp>

using launching_graph = tasuki::graph<void(tasuki::stream, unsigned)>;

/// Launches a block of that many threads.
void launch_block_in_module(tasuki::stream s, unsigned threads);

/// With that body.
launching_graph make_graph_in_module(tasuki::runtime& rt);

using calling_graph = tasuki::graph<void(tasuki::stream, unsigned, const launching_graph*, unsigned)>;

/// The same, and then it calls the other graph with the last number.
calling_graph make_calling_graph_in_module(tasuki::runtime& rt);

/// With this body, which may be another module's.
launching_graph make_graph_in_module(tasuki::runtime& rt, void (*body)(tasuki::stream, unsigned));

/// Leaves an error that belongs to no job.
void fail_a_call_in_module();
