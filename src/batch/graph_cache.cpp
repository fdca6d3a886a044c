#include "batch/graph_cache.hpp"

#include <algorithm>
#include <utility>

#include "base/scope_exit.hpp"
#include "base/text.hpp"

namespace tasuki::detail {
namespace {

/// A body that can never be captured is tried once in 2 to this power of its jobs.
constexpr unsigned max_back_off = 10;

bool take_steps(const replay_steps& steps, stream_slot& on) {
  return std::ranges::all_of(steps, [&](const auto& step) { return step(on); });
}

}  // namespace

graph_cache::graph_cache(std::shared_ptr<scheduler> owner, std::size_t max_per_stream)
    : runtime(std::move(owner)), max_per_stream_(max_per_stream), shelves_(runtime->streams.size()) {}

void graph_cache::enqueue(stream_slot& on, const graph_key& key, const backend::body& body) {
  const auto run_plainly = [&] { body({runtime->info.kind, on.stream()}); };
  if (current_capture() != nullptr) {
    use_in_capture(shared_from_this());
    if (points_to_host(key)) leave_capture("a graph with a pointer to ordinary host memory cannot be used");
    if (current_capture() != nullptr) return run_plainly();  // it becomes part of the outer graph
  }

  shelf& kept = shelves_[on.index()];
  if (replay_cached(kept, on, key)) return runtime->counts.graph_replays.add();
  if (points_to_host(key)) {
    runtime->counts.graph_fallbacks.add();
    return run_plainly();
  }
  const attempt made = kept.plain_runs_left == 0 ? capture_and_replay(kept, on, key, body) : attempt::broken;
  if (made == attempt::cached) {
    kept.broken_in_a_row = 0;
    return runtime->counts.graph_captures.add();
  }
  runtime->counts.graph_fallbacks.add();
  if (made == attempt::broken) run_plainly();  // if this throws too, the arguments were at fault
  if (kept.plain_runs_left == 0) kept.plain_runs_left = 1U << std::min(kept.broken_in_a_row++, max_back_off);
  --kept.plain_runs_left;
}

bool graph_cache::is_current(const entry& cached, stream_slot& on) {
  const auto& has_its_memory = cached.executable->has_its_memory;
  return take_steps(cached.steps, on) && (!has_its_memory || has_its_memory());
}

/// Forgets an entry that cannot be replayed.
bool graph_cache::replay_cached(shelf& kept, stream_slot& on, const graph_key& key) const {
  const auto listed = kept.index.find(key.bytes);
  if (listed == kept.index.end()) return false;
  const auto found = listed->second;
  if (is_current(*found, on) && runtime->device->replay(on.stream(), *found->executable)) {
    kept.entries.splice(kept.entries.begin(), kept.entries, found);
    return true;
  }
  kept.index.erase(listed);
  kept.entries.erase(found);
  return false;
}

/// The body may read through such a value, and the key would not change with what it finds there.
bool graph_cache::points_to_host(const graph_key& key) const {
  return std::ranges::any_of(key.addresses, [&](const void* each) {
    return process::is_mapped(each) && !runtime->device->knows_memory(each);
  });
}

graph_cache::attempt graph_cache::capture_and_replay(shelf& kept, stream_slot& on, const graph_key& key,
                                                     const backend::body& body) const {
  backend& device = *runtime->device;
  graph_capture capture{device, on.stream(), key.handles};
  capture_result result;
  {
    current_capture() = &capture;
    const scope_exit end([] { current_capture() = nullptr; });
    result = device.capture(on.stream(), body);
  }
  if (result.has_run) {
    take_steps(capture.steps, on);
    return attempt::ran_plainly;
  }
  if (!result.captured || !take_steps(capture.steps, on)) return attempt::broken;
  if (const std::size_t bytes = result.captured->own_bytes; bytes > kept.charged_bytes) {
    runtime->pages.make_way_at_once(bytes - kept.charged_bytes);
    kept.charges.push_back(runtime->memory.charge_graph(bytes - kept.charged_bytes));
    kept.charged_bytes = bytes;
  }
  graph_ptr executable = device.instantiate(*result.captured);
  if (!executable || !device.replay(on.stream(), *executable)) return attempt::broken;
  executable->has_its_memory = std::move(result.captured->has_its_memory);
  if (kept.entries.size() == max_per_stream_) {
    kept.index.erase(kept.entries.back().key);
    kept.entries.pop_back();
  }
  kept.entries.push_front({key.bytes, std::move(executable), std::move(capture.steps)});
  kept.index.emplace(kept.entries.front().key, kept.entries.begin());
  return attempt::cached;
}

void leave_capture(const char* refused) {
  const graph_capture* const capture = current_capture();
  if (capture == nullptr) return;
  if (!capture->device.leave_capture(capture->stream))
    throw error(errc::unsupported, concat(refused, " in a graph's capture that is being discarded"));
  current_capture() = nullptr;
}

void use_in_capture(const std::shared_ptr<const void>& handle) {
  graph_capture* const capture = current_capture();
  if (capture == nullptr) return;
  if (std::ranges::find(capture->handles, handle.get()) == capture->handles.end())
    return leave_capture("a graph or per_stream that is not among the values cannot be used");
  // Its address is in the key, and a later handle may get the same.
  capture->steps.emplace_back([used = std::weak_ptr(handle)](stream_slot& replaying) {
    const auto alive = used.lock();
    if (alive) replaying.retain(alive);
    return alive != nullptr;
  });
}

}  // namespace tasuki::detail
