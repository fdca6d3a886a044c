#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace tasuki::detail {

/// Who waits for whom, and whether it can ever end. A node can end once enough of the nodes that it waits for
/// can: all of them (a job and its buffers), any one (a wait for room), or some weight of them (a wait for
/// bytes). Whatever is left over when nothing more can end is stuck. Not thread-safe.
class wait_graph {
 public:
  using node = std::uint32_t;

  /// A new node waits for all of its edges, so with none it can end.
  node add();

  void add_edge(node from, node to, std::uint64_t weight = 1);

  /// Lets `from` end although edges of up to this total weight never do.
  void tolerate(node from, std::uint64_t weight);

  /// The node can never end, whatever its edges.
  void block(node stuck);

  /// Call when the graph is complete, and before those below.
  void solve();

  [[nodiscard]] bool is_stuck(node asked) const { return !nodes_[asked].can_end; }

  /// The shortest way from `start` back to itself through stuck nodes, with `start` at both ends. Empty if it
  /// can end, or is only held up by a cycle elsewhere.
  [[nodiscard]] std::vector<node> cycle_through(node start) const;

  /// For each node, whether it is on a cycle of two or more stuck nodes. An edge does not count if heavier ones
  /// keep its node stuck and it alone would not.
  [[nodiscard]] std::vector<bool> on_cycles() const;

 private:
  struct edge {
    node other;
    std::uint64_t weight;
  };
  struct state {
    std::vector<edge> waits_for;
    std::vector<edge> awaited_by;
    std::uint64_t unmet = 0;
    std::uint64_t tolerated = 0;
    bool blocked = false;
    bool can_end = false;
  };

  [[nodiscard]] std::vector<node> main_causes(const state& stuck) const;

  std::vector<state> nodes_;
};

}  // namespace tasuki::detail
