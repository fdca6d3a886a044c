#include "agent/graphs.hpp"

#include <mutex>
#include <unordered_map>

#include "agent/session.hpp"

namespace tasuki::race {
namespace {

/// Each branch of a graph is a *lane*, which the analysis takes for a stream. Further branches share them.
constexpr std::size_t max_lanes = 32;

struct step {
  CUgraphNode node = nullptr;
  CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
  std::vector<std::size_t> after{};
  CUevent event = nullptr;
  std::vector<CUstreamBatchMemOpParams> values{};
  std::size_t lane = 0;
};

/// A graph with its children flattened, each step after those that it follows.
struct shape {
  std::vector<step> steps;
  std::vector<std::size_t> lanes;  // the last step of each; their addresses are their handles
  bool is_known = true;
  bool names_outside_order = false;

  void add_graph(CUgraph graph, const std::vector<std::size_t>& after);
  std::size_t add_node(CUgraphNode node, std::vector<std::size_t> after);
  std::size_t add_step(step next);
};

void shape::add_graph(CUgraph graph, const std::vector<std::size_t>& after) {
  std::size_t node_count = 0;
  std::size_t edge_count = 0;
  cuGraphGetNodes(graph, nullptr, &node_count);
  cuGraphGetEdges_v2(graph, nullptr, nullptr, nullptr, &edge_count);
  std::vector<CUgraphNode> nodes(node_count);
  std::vector<CUgraphNode> from(edge_count);
  std::vector<CUgraphNode> to(edge_count);
  std::vector<CUgraphEdgeData> kinds(edge_count);
  if (node_count != 0) is_known &= cuGraphGetNodes(graph, nodes.data(), &node_count) == CUDA_SUCCESS;
  if (edge_count != 0)
    is_known &= cuGraphGetEdges_v2(graph, from.data(), to.data(), kinds.data(), &edge_count) == CUDA_SUCCESS;

  struct links {
    std::vector<CUgraphNode> next;
    std::vector<std::size_t> after;
    std::size_t missing = 0;
  };
  std::unordered_map<CUgraphNode, links> of;
  for (std::size_t i = 0; i != edge_count; ++i) {
    of[from[i]].next.push_back(to[i]);
    ++of[to[i]].missing;
  }
  std::erase_if(nodes, [&](CUgraphNode each) { return of[each].missing != 0; });
  while (!nodes.empty()) {
    CUgraphNode ready = nodes.back();
    nodes.pop_back();
    const std::size_t added = add_node(ready, of[ready].after.empty() ? after : of[ready].after);
    for (CUgraphNode each : of[ready].next) {
      of[each].after.push_back(added);
      if (--of[each].missing == 0) nodes.push_back(each);
    }
  }
}

std::size_t shape::add_node(CUgraphNode node, std::vector<std::size_t> after) {
  step next{.node = node, .after = std::move(after)};
  is_known &= cuGraphNodeGetType(node, &next.type) == CUDA_SUCCESS;
  switch (next.type) {
    case CU_GRAPH_NODE_TYPE_GRAPH: {
      CUgraph child = nullptr;
      cuGraphChildGraphNodeGetGraph(node, &child);
      const std::size_t first = steps.size();
      add_graph(child, next.after);
      for (std::size_t each = first; each != steps.size(); ++each) next.after.push_back(each);
      break;
    }
    case CU_GRAPH_NODE_TYPE_WAIT_EVENT:
      cuGraphEventWaitNodeGetEvent(node, &next.event);
      break;
    case CU_GRAPH_NODE_TYPE_EVENT_RECORD:
      cuGraphEventRecordNodeGetEvent(node, &next.event);
      break;
    case CU_GRAPH_NODE_TYPE_BATCH_MEM_OP: {
      CUDA_BATCH_MEM_OP_NODE_PARAMS given{};
      cuGraphBatchMemOpNodeGetParams(node, &given);
      next.values.assign(given.paramArray, given.paramArray + given.count);
      break;
    }
    case CU_GRAPH_NODE_TYPE_KERNEL:
    case CU_GRAPH_NODE_TYPE_MEMCPY:
    case CU_GRAPH_NODE_TYPE_MEMSET:
    case CU_GRAPH_NODE_TYPE_HOST:
    case CU_GRAPH_NODE_TYPE_EMPTY:
    case CU_GRAPH_NODE_TYPE_MEM_ALLOC:
    case CU_GRAPH_NODE_TYPE_MEM_FREE:
      break;
    default:
      is_known = false;
  }
  names_outside_order |= next.event != nullptr || !next.values.empty();
  return add_step(std::move(next));
}

std::size_t shape::add_step(step next) {
  const auto goes_on =
      std::ranges::find_if(next.after, [&](std::size_t each) { return lanes[steps[each].lane] == each; });
  if (goes_on != next.after.end()) {
    next.lane = steps[*goes_on].lane;
  } else if (lanes.size() == max_lanes) {
    next.lane = steps.back().lane;
  } else {
    next.lane = lanes.size();
    lanes.emplace_back();
  }
  lanes[next.lane] = steps.size();
  steps.push_back(std::move(next));
  return steps.size() - 1;
}

struct all_shapes {
  std::mutex guard;
  std::unordered_map<CUgraphExec, std::shared_ptr<const shape>> of;
};

all_shapes& shapes() {
  static auto* const all = new all_shapes;
  return *all;
}

std::shared_ptr<const shape> shape_of(CUgraphExec executable) {
  const std::lock_guard lock(shapes().guard);
  const auto found = shapes().of.find(executable);
  return found != shapes().of.end() ? found->second : nullptr;
}

origin_ptr in_graph(origin launcher, const work& node) {
  launcher.kind = node.kind;
  launcher.name = node.name.empty() ? "a graph's node" : node.name;
  return std::make_shared<const origin>(std::move(launcher));
}

}  // namespace

std::vector<work> value_work(std::span<const CUstreamBatchMemOpParams> operations) {
  std::vector<work> all;
  for (const CUstreamBatchMemOpParams& each : operations) {
    const auto add = [&](work_kind kind, CUdeviceptr address, std::size_t bytes) {
      all.push_back(value_work(kind, {address, address + bytes}));
    };
    switch (each.operation) {
      case CU_STREAM_MEM_OP_WAIT_VALUE_32:
        add(work_kind::value_wait, each.waitValue.address, 4);
        break;
      case CU_STREAM_MEM_OP_WAIT_VALUE_64:
        add(work_kind::value_wait, each.waitValue.address, 8);
        break;
      case CU_STREAM_MEM_OP_WRITE_VALUE_32:
        add(work_kind::value_write, each.writeValue.address, 4);
        break;
      case CU_STREAM_MEM_OP_WRITE_VALUE_64:
        add(work_kind::value_write, each.writeValue.address, 8);
        break;
      default:
        break;
    }
  }
  return all;
}

void graph_instantiated(CUgraphExec executable, CUgraph from) {
  const auto made = std::make_shared<shape>();
  {
    const own_calls ours;
    made->add_graph(from, {});
  }
  if (!made->is_known) return;
  const std::lock_guard lock(shapes().guard);
  shapes().of[executable] = made;
}

void graph_changed(CUgraphExec executable) {
  if (const auto known = shape_of(executable); known && known->names_outside_order) graph_ends(executable);
}

void graph_ends(CUgraphExec executable) {
  const std::lock_guard lock(shapes().guard);
  const auto gone = shapes().of.extract(executable);
  const session::turn now;
  now->checker.order().end_event(handle_of(executable));
  if (!gone) return;
  for (const std::size_t& lane : gone.mapped()->lanes) now->checker.order().end_stream(handle_of(&lane));
}

void graph_launch::add(const Sanitizer_GraphNodeLaunchData& node, Sanitizer_StreamHandle stream) {
  switch (node.nodeType) {
    case CU_GRAPH_NODE_TYPE_KERNEL:
      nodes_.push_back({node.node, kernel_work(node.launchData, stream)});
      break;
    case CU_GRAPH_NODE_TYPE_MEMCPY:
      nodes_.push_back({node.node, copy_work(node.memcpyData)});
      break;
    case CU_GRAPH_NODE_TYPE_MEMSET:
      nodes_.push_back({node.node, fill_work(node.memsetData)});
      break;
    case CU_GRAPH_NODE_TYPE_MEM_ALLOC:
      nodes_.push_back({node.node,
                        {.kind = work_kind::allocation},
                        {node.memAllocData.address, node.memAllocData.address + node.memAllocData.size}});
      break;
    case CU_GRAPH_NODE_TYPE_MEM_FREE:
      nodes_.push_back({node.node, {.kind = work_kind::free}, {node.memFreeAddress, node.memFreeAddress}});
      break;
    default:
      break;
  }
}

void graph_launch::place(reported& node, handle timeline, const origin& launcher, std::vector<work>& placed) {
  const origin_ptr by = in_graph(launcher, node.its_work);
  if (node.its_work.kind == work_kind::allocation) {
    session::turn()->checker.allocate_on(timeline, {node.memory, memory_kind::pool, by});
  } else if (node.its_work.kind == work_kind::free) {
    session::turn()->checker.free_on(timeline, node.memory.begin, by);
  } else {
    node.its_work.blocks = blocking::none;
    begin(placed.emplace_back(std::move(node.its_work)), timeline, by);
    // When a host node runs cannot be seen, so the host counts as having waited for what it follows.
    if (by->kind == work_kind::host_function)
      session::turn()->checker.host_function_starts(*placed.back().begun);
  }
}

void graph_launch::finish(CUgraphExec executable, stream_ref on, CUcontext context) {
  const origin_ptr launcher = on.origin_of(work_kind::kernel, "");
  const std::shared_ptr<const shape> known = shape_of(executable);
  std::unordered_map<CUgraphNode, reported*> by_node;
  for (reported& each : nodes_) by_node[each.node] = &each;
  const bool matches =
      known && static_cast<std::size_t>(std::ranges::count_if(known->steps, [&](const step& each) {
                 return by_node.contains(each.node);
               })) == nodes_.size();

  // Launches of one executable never overlap, so it serves as the event of its last launch's end, and of this
  // one's start.
  const handle edge = handle_of(executable);
  const auto order = [](auto change) { change(session::turn()->checker.order()); };
  order([&](timelines& all) {
    if (!matches) all.mark_context(edge, current_device());
    all.wait(on.key, edge);
    all.record(edge, on.key);
  });

  std::vector<work> placed;
  if (matches) {
    const auto lane_of = [&](const step& each) { return handle_of(&known->lanes[each.lane]); };
    for (const step& each : known->steps) {
      order([&](timelines& all) {
        if (!all.knows(lane_of(each)))
          all.add_stream(lane_of(each), {stream_kind::non_blocking, current_device()});
        all.wait(lane_of(each), edge);
        for (const std::size_t earlier : each.after) all.wait(lane_of(each), handle_of(&known->steps[earlier]));
        if (each.type == CU_GRAPH_NODE_TYPE_WAIT_EVENT) all.wait(lane_of(each), handle_of(each.event));
        if (each.type == CU_GRAPH_NODE_TYPE_EVENT_RECORD) all.record(handle_of(each.event), lane_of(each));
      });
      std::vector<work> unreported = value_work(each.values);
      if (each.type == CU_GRAPH_NODE_TYPE_HOST) unreported.push_back({.kind = work_kind::host_function});
      for (work& part : unreported) {
        reported node{each.node, std::move(part)};
        place(node, lane_of(each), *launcher, placed);
      }
      if (by_node.contains(each.node)) place(*by_node[each.node], lane_of(each), *launcher, placed);
      order([&](timelines& all) { all.record(handle_of(&each), lane_of(each)); });
    }
    order([&](timelines& all) {
      for (const std::size_t last : known->lanes) all.wait(on.key, handle_of(&known->steps[last]));
      for (const step& each : known->steps) all.end_event(handle_of(&each));
    });
  } else {
    // It may wait for anything, and tell anyone of its progress.
    session::count(gap::graph_order);
    nodes_.insert(nodes_.begin(), {nullptr, {.kind = work_kind::host_function}});
    nodes_.push_back({nullptr, {.kind = work_kind::host_function}});
    for (reported& each : nodes_) place(each, on.key, *launcher, placed);
  }
  order([&](timelines& all) { all.record(edge, on.key); });
  race::finish(std::move(placed), on, context);
}

}  // namespace tasuki::race
