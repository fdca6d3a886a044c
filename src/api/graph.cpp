#include <tasuki/graph.hpp>
#include <utility>

#include "api/entry.hpp"
#include "base/scope_exit.hpp"
#include "queue/calls.hpp"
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

void check_graph(const graph_cache* cache, const call& request) {
  check_handle(request, verb::launch, "the graph", cache != nullptr ? cache->runtime.get() : nullptr);
}

void enqueue_graph(graph_cache* cache, stream where, const std::string& key, const borrowed_body& body) {
  if (cache == nullptr) throw error(errc::invalid_argument, "the graph is an empty handle");
  lane& on = lane_of_body(*cache->runtime, where, "a graph");
  last_error_reader& watched = this_thread().body_errors;
  if (watched == body.last_error) return cache->enqueue(on, key, {body});

  // Another module made the graph, so its last error needs clearing and checking as for a body of its own.
  const scope_exit restore([&, outer = std::exchange(watched, body.last_error)] { watched = outer; });
  auto whole = [&](stream /*where*/, const view* /*views*/) { cache->enqueue(on, key, {body}); };
  cache->runtime->device->run(on.stream(), {borrowed_body::of(whole, body.last_error)});
}

}  // namespace tasuki::detail
