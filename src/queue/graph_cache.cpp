#include "queue/graph_cache.hpp"

#include <algorithm>
#include <utility>

#include "base/scope_exit.hpp"

namespace tasuki::detail {
namespace {

/// A body that can never be captured is tried once in 2 to this power of its jobs.
constexpr unsigned max_back_off = 10;

bool take_steps(const thread_record::replay_steps& steps, lane& on) {
  return std::ranges::all_of(steps, [&](const auto& step) { return step(on); });
}

}  // namespace

graph_cache::graph_cache(std::shared_ptr<engine> owner, std::size_t max_per_lane)
    : runtime(std::move(owner)), max_per_lane_(max_per_lane), shelves_(runtime->lanes.size()) {}

void graph_cache::enqueue(lane& on, const std::string& key, const backend::body& body) {
  const auto run_plainly = [&] { body({runtime->info.kind, on.stream()}); };
  if (this_thread().capturing != nullptr) return run_plainly();  // it becomes part of the outer graph

  shelf& kept = shelves_[on.index()];
  if (const auto listed = kept.index.find(key); listed != kept.index.end()) {
    const auto found = listed->second;
    if (is_current(*found, on) && replay(on, *found)) {
      kept.entries.splice(kept.entries.begin(), kept.entries, found);
      return runtime->counts.graph_replays.add();
    }
    kept.index.erase(listed);
    kept.entries.erase(found);
  }
  if (kept.plain_runs_left == 0 && capture_and_replay(kept, on, key, body)) {
    kept.broken_in_a_row = 0;
    return runtime->counts.graph_captures.add();
  }
  runtime->counts.graph_fallbacks.add();
  run_plainly();  // if this throws too, the arguments were at fault and not the capture
  if (kept.plain_runs_left == 0) kept.plain_runs_left = 1U << std::min(kept.broken_in_a_row++, max_back_off);
  --kept.plain_runs_left;
}

bool graph_cache::is_current(const entry& cached, lane& on) {
  const auto& has_its_memory = cached.executable->has_its_memory;
  return take_steps(cached.steps, on) && (!has_its_memory || has_its_memory());
}

bool graph_cache::replay(lane& on, entry& cached) const {
  if (!runtime->device->replay(on.stream(), *cached.executable)) return false;
  on.last_replay = cached.last_event = on.recorded() + 1;
  return true;
}

bool graph_cache::capture_and_replay(shelf& kept, lane& on, const std::string& key, const backend::body& body) {
  thread_record::replay_steps steps;
  graph_ptr captured;
  {
    thread_record& self = this_thread();
    self.capturing = &steps;
    const scope_exit end([&] { self.capturing = nullptr; });
    captured = runtime->device->capture(on.stream(), body);
  }
  graph_ptr executable = captured && take_steps(steps, on) ? make_executable(kept, on, *captured) : nullptr;
  if (!executable) return false;
  executable->layout = std::move(captured->layout);
  executable->has_its_memory = std::move(captured->has_its_memory);
  entry made{key, std::move(executable), std::move(steps)};
  if (!replay(on, made)) return false;
  kept.entries.push_front(std::move(made));
  kept.index.emplace(kept.entries.front().key, kept.entries.begin());
  return true;
}

/// Makes room too.
graph_ptr graph_cache::make_executable(shelf& kept, lane& on, const device_graph& captured) {
  if (kept.entries.size() == max_per_lane_) {
    kept.index.erase(kept.entries.back().key);
    entry oldest = std::move(kept.entries.back());
    kept.entries.pop_back();
    // Before CUDA 13.4, an update that changes a kernel's dynamic shared memory leaves the driver's reserved
    // part at the old offset on compute capability 8.6 and 8.9 (NVIDIA bug 6090062). And CUDA does not promise
    // that an executable may be updated while it runs.
    const bool reusable = captured.layout && captured.layout == oldest.executable->layout &&
                          oldest.last_event <= on.recorded() && on.has_reached(oldest.last_event);
    if (reusable && runtime->device->update(*oldest.executable, captured)) return std::move(oldest.executable);
  }
  return runtime->device->instantiate(captured);
}

}  // namespace tasuki::detail
