#pragma once

#include <list>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "queue/engine.hpp"

namespace tasuki::detail {

/// The executables of one graph. Each lane has its own, since launches of one executable never overlap and a
/// capture holds its stream's workspaces. That also makes taking the lane the only lock.
class graph_cache {
 public:
  graph_cache(std::shared_ptr<engine> owner, std::size_t max_per_lane);

  /// For a body on that lane.
  void enqueue(lane& on, const std::string& key, const backend::body& body);

  const std::shared_ptr<engine> runtime;

 private:
  struct entry {
    std::string key;
    graph_ptr executable;
    thread_record::replay_steps steps;
    std::uint64_t last_event = 0;  // of the job that launched it last
  };
  struct shelf {
    std::list<entry> entries;  // the last used first
    std::unordered_map<std::string_view, std::list<entry>::iterator> index;
    unsigned broken_in_a_row = 0;
    unsigned plain_runs_left = 0;
  };

  static bool is_current(const entry& cached, lane& on);
  bool replay(lane& on, entry& cached) const;
  bool capture_and_replay(shelf& kept, lane& on, const std::string& key, const backend::body& body);
  graph_ptr make_executable(shelf& kept, lane& on, const device_graph& captured);

  std::size_t max_per_lane_;
  std::vector<shelf> shelves_;
};

}  // namespace tasuki::detail
