#include "inspect/wait_graph.hpp"

#include <algorithm>
#include <deque>
#include <functional>

// In this order, since the algorithm must see the adapter.
// clang-format off
#include <boost/graph/vector_as_graph.hpp>
#include <boost/graph/strong_components.hpp>
// clang-format on

namespace tasuki::detail {

wait_graph::node wait_graph::add() {
  nodes_.emplace_back();
  return static_cast<node>(nodes_.size() - 1);
}

void wait_graph::add_edge(node from, node to, std::uint64_t weight) {
  nodes_[from].waits_for.push_back({to, weight});
  nodes_[from].unmet += weight;
  nodes_[to].awaited_by.push_back({from, weight});
}

void wait_graph::tolerate(node from, std::uint64_t weight) { nodes_[from].tolerated = weight; }

void wait_graph::block(node stuck) { nodes_[stuck].blocked = true; }

void wait_graph::solve() {
  std::vector<node> ended;
  const auto consider = [&](node each) {
    state& it = nodes_[each];
    if (it.can_end || it.blocked || it.unmet > it.tolerated) return;
    it.can_end = true;
    ended.push_back(each);
  };
  for (node each = 0; each != nodes_.size(); ++each) consider(each);
  while (!ended.empty()) {
    const node next = ended.back();
    ended.pop_back();
    for (const edge& waiter : nodes_[next].awaited_by) {
      nodes_[waiter.other].unmet -= waiter.weight;
      consider(waiter.other);
    }
  }
}

std::vector<wait_graph::node> wait_graph::cycle_through(node start) const {
  if (!is_stuck(start)) return {};
  constexpr node unseen = UINT32_MAX;
  std::vector<node> reached_from(nodes_.size(), unseen);
  std::deque<node> frontier{start};
  for (; !frontier.empty() && reached_from[start] == unseen; frontier.pop_front()) {
    for (const auto& [next, weight] : nodes_[frontier.front()].waits_for) {
      if (!is_stuck(next) || reached_from[next] != unseen) continue;
      reached_from[next] = frontier.front();
      frontier.push_back(next);
    }
  }
  if (reached_from[start] == unseen) return {};
  std::vector<node> path{start};
  do {
    path.push_back(reached_from[path.back()]);
  } while (path.back() != start);
  std::ranges::reverse(path);
  return path;
}

std::vector<wait_graph::node> wait_graph::main_causes(const state& stuck) const {
  std::vector<edge> unmet = stuck.waits_for;
  std::erase_if(unmet, [this](const edge& each) { return !is_stuck(each.other); });
  std::ranges::sort(unmet, std::greater{}, &edge::weight);
  std::vector<node> causes;
  std::uint64_t total = 0;
  std::uint64_t last_weight = 0;
  for (const auto& [other, weight] : unmet) {
    if (total > stuck.tolerated && weight <= stuck.tolerated && weight < last_weight) break;
    causes.push_back(other);
    total += weight;
    last_weight = weight;
  }
  return causes;
}

std::vector<bool> wait_graph::on_cycles() const {
  std::vector<std::vector<node>> edges(nodes_.size());
  for (node each = 0; each != nodes_.size(); ++each) {
    if (is_stuck(each)) edges[each] = main_causes(nodes_[each]);
  }
  std::vector<node> component(nodes_.size());
  std::vector<node> members(boost::strong_components(edges, component.data()));
  for (const node each : component) ++members[each];
  std::vector<bool> found(nodes_.size());
  for (node each = 0; each != nodes_.size(); ++each) found[each] = members[component[each]] > 1;
  return found;
}

}  // namespace tasuki::detail
