#include "agent/graph_shape.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

namespace tasuki::race {
namespace {

using node_list = std::vector<CUgraphNode>;
using step = graph_shape::step;

enum class side : bool { before, after };

class shape_maker {
 public:
  std::optional<graph_shape> make(const node_list& top) {
    add_all(top, {});
    return is_known_ ? std::optional(std::move(made_)) : std::nullopt;
  }

  node_list nodes_of(CUgraph graph) {
    std::size_t count = 0;
    check(cuGraphGetNodes(graph, nullptr, &count));
    node_list all(count);
    if (count != 0) check(cuGraphGetNodes(graph, all.data(), &count));
    return all;
  }

  node_list connected_to(node_list open) {
    std::unordered_set<CUgraphNode> seen(open.begin(), open.end());
    for (std::size_t at = 0; at != open.size(); ++at) {
      for (const side which : {side::before, side::after}) {
        for (CUgraphNode each : neighbours(open[at], which)) {
          if (seen.insert(each).second) open.push_back(each);
        }
      }
    }
    return open;
  }

 private:
  void check(CUresult status) { is_known_ = is_known_ && status == CUDA_SUCCESS; }

  node_list neighbours(CUgraphNode node, side which) {
    const auto query = [&](auto... arguments) {
      return which == side::before ? cuGraphNodeGetDependencies_v2(arguments...)
                                   : cuGraphNodeGetDependentNodes_v2(arguments...);
    };
    std::size_t count = 0;
    check(query(node, nullptr, nullptr, &count));
    node_list all(count);
    std::vector<CUgraphEdgeData> edges(count);
    if (count != 0) check(query(node, all.data(), edges.data(), &count));
    return all;
  }

  CUgraphNodeType type_of(CUgraphNode node) {
    CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
    check(cuGraphNodeGetType(node, &type));
    return type;
  }

  node_list children_of(CUgraphNode node) {
    if (type_of(node) != CU_GRAPH_NODE_TYPE_GRAPH) return {};
    CUgraph child = nullptr;
    check(cuGraphChildGraphNodeGetGraph(node, &child));
    return nodes_of(child);
  }

  /// For the nodes of one graph, whose roots follow those steps.
  void add_all(node_list ready, const std::vector<std::size_t>& after) {
    struct links {
      node_list next;
      std::vector<std::size_t> after;
      std::size_t missing = 0;
    };
    std::unordered_map<CUgraphNode, links> of;
    for (CUgraphNode each : ready) {
      for (CUgraphNode earlier : neighbours(each, side::before)) {
        of[earlier].next.push_back(each);
        ++of[each].missing;
      }
    }
    std::erase_if(ready, [&](CUgraphNode each) { return of[each].missing != 0; });
    while (!ready.empty()) {
      CUgraphNode node = ready.back();
      ready.pop_back();
      add_node(node, of[node].after.empty() ? after : of[node].after);
      for (CUgraphNode each : of[node].next) {
        of[each].after.push_back(made_.steps.size() - 1);
        if (--of[each].missing == 0) ready.push_back(each);
      }
    }
  }

  void add_node(CUgraphNode node, const std::vector<std::size_t>& after) {
    step next{node, type_of(node), after};
    const std::size_t first_child = made_.steps.size();
    add_all(children_of(node), after);
    for (std::size_t each = first_child; each != made_.steps.size(); ++each) next.after.push_back(each);

    if (next.type == CU_GRAPH_NODE_TYPE_BATCH_MEM_OP) {
      CUDA_BATCH_MEM_OP_NODE_PARAMS given{};
      check(cuGraphBatchMemOpNodeGetParams(node, &given));
      next.values.assign(given.paramArray, given.paramArray + given.count);
    }
    is_known_ = is_known_ && next.type <= CU_GRAPH_NODE_TYPE_BATCH_MEM_OP &&
                next.type != CU_GRAPH_NODE_TYPE_EXT_SEMAS_WAIT &&
                next.type != CU_GRAPH_NODE_TYPE_EXT_SEMAS_SIGNAL;
    add_step(std::move(next));
  }

  void add_step(step next) {
    std::vector<step>& steps = made_.steps;
    std::vector<std::size_t>& lanes = made_.lanes;
    const auto goes_on =
        std::ranges::find_if(next.after, [&](std::size_t each) { return lanes[steps[each].lane] == each; });
    if (goes_on != next.after.end()) {
      next.lane = steps[*goes_on].lane;
    } else if (lanes.size() == graph_shape::max_lanes) {
      next.lane = steps.back().lane;
    } else {
      next.lane = lanes.size();
      lanes.emplace_back();
    }
    lanes[next.lane] = steps.size();
    steps.push_back(std::move(next));
  }

  graph_shape made_;
  bool is_known_ = true;
};

}  // namespace

std::optional<graph_shape> graph_shape::of(CUgraph graph) {
  shape_maker maker;
  return maker.make(maker.nodes_of(graph));
}

std::optional<graph_shape> graph_shape::around(const std::vector<CUgraphNode>& nodes) {
  shape_maker maker;
  return maker.make(maker.connected_to(nodes));
}

}  // namespace tasuki::race
