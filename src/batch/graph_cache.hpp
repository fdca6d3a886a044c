#pragma once

#include <functional>
#include <list>
#include <string>
#include <string_view>
#include <tasuki/detail/graph_key.hpp>
#include <unordered_map>
#include <vector>

#include "sched/scheduler.hpp"

namespace tasuki::detail {

/// What a replay must do in the body's stead. False means "capture again".
using replay_steps = std::vector<std::function<bool(stream_slot&)>>;

/// A graph's capture in progress.
struct graph_capture {
  backend& device;
  stream_id stream;
  std::span<const void* const> handles;  ///< Of its key.
  replay_steps steps{};
};

/// The calling thread's, or null.
inline graph_capture*& current_capture() noexcept { return per_thread<graph_capture*>(); }

/// The executables of one graph. Each stream has its own, since launches of one executable never overlap and a
/// capture holds its stream's workspaces. That also makes taking the stream the only lock.
class graph_cache : public std::enable_shared_from_this<graph_cache> {
 public:
  graph_cache(std::shared_ptr<scheduler> owner, std::size_t max_per_stream);

  /// For a body on that stream.
  void enqueue(stream_slot& on, const graph_key& key, const backend::body& body);

  const std::shared_ptr<scheduler> runtime;

 private:
  struct entry {
    std::string key;
    graph_ptr executable;
    replay_steps steps;
  };
  struct shelf {
    // Graphs on one stream share what the driver takes for their allocations, so only the largest counts.
    std::vector<std::shared_ptr<void>> charges;
    std::size_t charged_bytes = 0;
    std::list<entry> entries;  // the last used first
    std::unordered_map<std::string_view, std::list<entry>::iterator> index;
    unsigned broken_in_a_row = 0;
    unsigned plain_runs_left = 0;
  };

  static bool is_current(const entry& cached, stream_slot& on);
  bool replay_cached(shelf& kept, stream_slot& on, const graph_key& key) const;
  [[nodiscard]] bool points_to_host(const graph_key& key) const;
  enum class attempt : std::uint8_t { cached, ran_plainly, broken };
  attempt capture_and_replay(shelf& kept, stream_slot& on, const graph_key& key,
                             const backend::body& body) const;

  std::size_t max_per_stream_;
  std::vector<shelf> shelves_;
};

// These do nothing unless this thread is capturing a graph.

/// Comes before something that no replay would repeat. Throws `unsupported`, saying what is `refused`, if the
/// body is going to be called again.
void leave_capture(const char* refused);

/// The body uses this graph or `per_stream`. Unless it is in the key, no replay could tell that it was
/// replaced.
void use_in_capture(const std::shared_ptr<const void>& handle);

}  // namespace tasuki::detail
