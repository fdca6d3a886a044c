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
  if (body.last_error == self.body_errors) return cache->enqueue(on, key, {body});

  // An outer graph already watches that module. A capture of this one alone would miss the job's last error.
  if (std::ranges::count(self.graph_errors, body.last_error) != 0)
    return body.invoke(body.object, where, nullptr);

  // Another module made the graph. Its last error needs clearing and checking too, as for a body of its own.
  auto call = [&](stream /*none*/, const view* views) { body.invoke(body.object, where, views); };
  auto watched = [&](stream /*where*/, const view* /*views*/) {
    self.graph_errors.push_back(body.last_error);
    const scope_exit left([&] { self.graph_errors.pop_back(); });
    cache->runtime->device->run(nullptr, {borrowed_body::of(call, body.last_error)});
  };
  cache->enqueue(on, key, {borrowed_body::of(watched, self.body_errors)});
}

}  // namespace tasuki::detail
