#include "graph_module.hpp"

namespace {

__global__ void do_nothing() {}

void launch_block(tasuki::stream s, unsigned threads) { do_nothing<<<1, threads, 0, s>>>(); }

}  // namespace

launching_graph make_graph_in_module(tasuki::runtime& rt) { return {rt, launch_block}; }

calling_graph make_calling_graph_in_module(tasuki::runtime& rt) {
  return {rt, [](tasuki::stream s, unsigned threads, const launching_graph* next) {
            launch_block(s, threads);
            (*next)(1U)(s);
          }};
}

launching_graph make_graph_in_module(tasuki::runtime& rt, void (*body)(tasuki::stream, unsigned)) {
  return {rt, body};
}

void fail_a_call_in_module() { static_cast<void>(cudaSetDevice(-1)); }

tasuki::detail::last_error_reader reader_of_module() { return tasuki::detail::last_error_here; }
