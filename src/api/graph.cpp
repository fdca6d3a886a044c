#include <algorithm>
#include <tasuki/graph.hpp>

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
  thread_record& self = this_thread();
  auto call = [&](stream /*none*/, const view* views) { body.invoke(body.object, where, views); };
  auto watched = [&](stream none, const view* views) {
    if (body.last_error == self.body_errors || std::ranges::count(self.graph_errors, body.last_error) != 0)
      return call(none, views);
    // Another module made the graph. Its last error needs clearing and checking too, as for a body of its own.
    self.graph_errors.push_back(body.last_error);
    const scope_exit left([&] { self.graph_errors.pop_back(); });
    cache->runtime->device->run(nullptr, {borrowed_body::of(call, body.last_error)});
  };
  // Inside another module's graph, whose bad launches a capture of this one alone would miss.
  if (!self.graph_errors.empty()) return watched(where, nullptr);
  cache->enqueue(on, key, {borrowed_body::of(watched, self.body_errors)});
}

}  // namespace tasuki::detail
