#include "graph_module.hpp"

namespace {

__global__ void do_nothing() {}

}  // namespace

void launch_block_in_module(tasuki::stream s, unsigned threads) { do_nothing<<<1, threads, 0, s>>>(); }

launching_graph make_graph_in_module(tasuki::runtime& rt) { return {rt, launch_block_in_module}; }

calling_graph make_calling_graph_in_module(tasuki::runtime& rt) {
  return {rt, [](tasuki::stream s, unsigned threads, const launching_graph* next, unsigned next_threads) {
            launch_block_in_module(s, threads);
            (*next)(next_threads)(s);
          }};
}

launching_graph make_graph_in_module(tasuki::runtime& rt, void (*body)(tasuki::stream, unsigned)) {
  return {rt, body};
}

void fail_a_call_in_module() { static_cast<void>(cudaSetDevice(-1)); }
