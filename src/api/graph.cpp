#include <tasuki/graph.hpp>

#include "api/entry.hpp"
#include "queue/execution.hpp"
#include "queue/graph_cache.hpp"
#include "queue/workers.hpp"

namespace tasuki::detail {

std::shared_ptr<graph_cache> make_graph_cache(runtime& rt, const graph_options& settings,
                                              std::source_location where) {
  return perform("graph", where, [&] {
    internals::of(rt)->check_open();
    check_range("graph_options::max_cached", settings.max_cached, 1, 4096);
    return share_with_clean_up(new graph_cache(internals::of(rt), settings.max_cached));
  });
}

void check_graph(const graph_cache* cache, const engine& runtime, const char* call,
                 std::source_location where) {
  if (cache != nullptr && cache->runtime.get() == &runtime) return;
  throw error(errc::invalid_argument,
              call_at(call, where) + ": the graph " +
                  (cache == nullptr ? "is an empty handle" : "belongs to another runtime"));
}

void enqueue_graph(graph_cache* cache, stream where, const std::string& key, const borrowed_body& body) {
  if (cache == nullptr) throw error(errc::invalid_argument, "the graph is an empty handle");
  cache->enqueue(lane_of_body(*cache->runtime, where, "a graph"), key, {body});
}

}  // namespace tasuki::detail
