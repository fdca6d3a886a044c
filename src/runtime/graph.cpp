#include <tasuki/graph.hpp>

#include "batch/graph_cache.hpp"
#include "runtime/entry.hpp"
#include "sched/execution.hpp"

namespace tasuki::detail {

std::shared_ptr<graph_cache> make_graph_cache(runtime& rt, const graph_options& settings,
                                              std::source_location where) {
  return perform("graph", where, [&] {
    internals::of(rt)->check_open();
    check_range("graph_options::max_cached", settings.max_cached, 1, 4096);
    return share_with_clean_up(new graph_cache(internals::of(rt), settings.max_cached));
  });
}

void check_graph(const graph_cache* cache, const call& request) {
  check_handle(request, verb::launch, "the graph", cache != nullptr ? cache->runtime.get() : nullptr);
}

void enqueue_graph(graph_cache* cache, stream where, const graph_key& key, const borrowed_body& body) {
  if (cache == nullptr) throw error(errc::invalid_argument, "the graph is an empty handle");
  cache->enqueue(slot_of_body(*cache->runtime, where, "a graph"), key, {body});
}

}  // namespace tasuki::detail
