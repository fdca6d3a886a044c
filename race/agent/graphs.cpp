#include "agent/graphs.hpp"

#include <mutex>
#include <unordered_map>

#include "agent/monitor.hpp"

namespace tasuki::race {
namespace {

using step = graph_shape::step;
using shape_ptr = std::shared_ptr<const graph_shape>;

/// Of the executables whose order is known. The addresses of a shape's lanes and steps are their handles.
struct all_shapes {
  std::mutex guard;
  std::unordered_map<CUgraphExec, shape_ptr> of;
};

all_shapes& shapes() {
  static auto* const all = new all_shapes;
  return *all;
}

shape_ptr shape_of(CUgraphExec executable) {
  const std::lock_guard lock(shapes().guard);
  const auto found = shapes().of.find(executable);
  return found != shapes().of.end() ? found->second : nullptr;
}

shape_ptr set_shape(CUgraphExec executable, std::optional<graph_shape> shape) {
  const std::lock_guard lock(shapes().guard);
  if (const auto gone = shapes().of.extract(executable)) {
    for (const std::size_t& lane : gone.mapped()->lanes)
      monitor::turn()->checker.order().end_stream(handle_of(&lane));
  }
  if (!shape) return nullptr;
  return shapes().of[executable] = std::make_shared<const graph_shape>(std::move(*shape));
}

template <class Change>
void change_order(Change change) {
  change(monitor::turn()->checker.order());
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
  const own_calls ours;
  set_shape(executable, graph_shape::of(from));
}

void graph_changed(CUgraphExec executable) {
  const shape_ptr known = shape_of(executable);
  if (known && std::ranges::any_of(known->steps, [](const step& each) { return !each.values.empty(); }))
    set_shape(executable, std::nullopt);
}

void graph_ends(CUgraphExec executable) {
  set_shape(executable, std::nullopt);
  monitor::turn()->checker.order().end_event(handle_of(executable));
}

void graph_launch::add(const Sanitizer_GraphNodeLaunchData& node) {
  reported& added = nodes_.emplace_back(reported{node.node});
  switch (node.nodeType) {
    case CU_GRAPH_NODE_TYPE_KERNEL:
      added.its_work = kernel_work(node.launchData);
      break;
    case CU_GRAPH_NODE_TYPE_MEMCPY:  // one to or from the host has a callback of its own
      if (node.memcpyData.size != 0) added.its_work = copy_work(node.memcpyData);
      break;
    case CU_GRAPH_NODE_TYPE_MEMSET:
      added.its_work = fill_work(node.memsetData);
      break;
    case CU_GRAPH_NODE_TYPE_HOST:
      added.its_work = {.kind = work_kind::host_function};
      break;
    case CU_GRAPH_NODE_TYPE_MEM_ALLOC:
      added.its_work = {.kind = work_kind::allocation};
      added.memory = {node.memAllocData.address, node.memAllocData.address + node.memAllocData.size};
      break;
    case CU_GRAPH_NODE_TYPE_MEM_FREE:
      added.its_work = {.kind = work_kind::free};
      added.memory = {node.memFreeAddress, node.memFreeAddress};
      break;
    default:
      break;
  }
}

void graph_launch::add(const Sanitizer_MemcpyData& copy) {
  if (!nodes_.empty()) nodes_.back().its_work = copy_work(copy);
}

void graph_launch::add(CUevent event) {
  if (!nodes_.empty()) nodes_.back().event = event;
}

/// Null unless it is known, and accounts for all that was reported.
shape_ptr graph_launch::shape_in(CUgraphExec executable) const {
  std::unordered_map<CUgraphNode, CUevent> events;
  std::vector<CUgraphNode> handles;
  for (const reported& each : nodes_) {
    events[each.node] = each.event;
    handles.push_back(each.node);
  }
  const auto has_all = [&](const graph_shape& shape) {
    return std::cmp_equal(
        std::ranges::count_if(shape.steps, [&](const step& each) { return events.contains(each.node); }),
        nodes_.size());
  };

  shape_ptr known = shape_of(executable);
  if (known && !has_all(*known)) {
    const own_calls ours;
    graph_shape again = graph_shape::around(handles).value_or(graph_shape());
    // A child graph's nodes do not lead to its parent's.
    const auto is_child = [](const step& each) { return each.type == CU_GRAPH_NODE_TYPE_GRAPH; };
    const bool is_same = std::ranges::none_of(known->steps, is_child) &&
                         again.steps.size() == known->steps.size() && has_all(again);
    known = is_same ? set_shape(executable, std::move(again)) : set_shape(executable, std::nullopt);
  }
  const auto lacks_event = [&](const step& each) {
    return (each.type == CU_GRAPH_NODE_TYPE_WAIT_EVENT || each.type == CU_GRAPH_NODE_TYPE_EVENT_RECORD) &&
           events[each.node] == nullptr;
  };
  return known && std::ranges::none_of(known->steps, lacks_event) ? known : nullptr;
}

void graph_launch::place(work next, handle timeline, byte_range memory) {
  const auto by = std::make_shared<origin>(*launcher_);
  by->kind = next.kind;
  if (!next.name.empty()) by->name = next.name;
  if (next.kind == work_kind::allocation)
    return monitor::turn()->checker.allocate_on(timeline, {memory, memory_kind::pool, by});
  if (next.kind == work_kind::free) return monitor::turn()->checker.free_on(timeline, memory.begin, by);
  next.blocks = blocking::none;
  begin(next, timeline, by);
  // When a host node runs cannot be seen, so the host counts as having waited for what it follows.
  if (next.kind == work_kind::host_function) {
    monitor::turn()->checker.host_function_starts(*next.begun);
    monitor::count(gap::unwatched);
  }
  placed_.push_back(std::move(next));
}

void graph_launch::place_in_order(const graph_shape& shape, handle start, handle stream) {
  std::unordered_map<CUgraphNode, reported> by_node;
  for (reported& each : nodes_) by_node[each.node] = std::move(each);
  for (const step& each : shape.steps) {
    const handle lane = handle_of(&shape.lanes[each.lane]);
    reported& node = by_node[each.node];
    change_order([&](timelines& order) {
      if (!order.knows(lane)) order.add_stream(lane, {stream_kind::non_blocking, current_device()});
      order.wait(lane, start);
      for (const std::size_t earlier : each.after) order.wait(lane, handle_of(&shape.steps[earlier]));
      if (each.type == CU_GRAPH_NODE_TYPE_WAIT_EVENT) order.wait(lane, handle_of(node.event));
      if (each.type == CU_GRAPH_NODE_TYPE_EVENT_RECORD) order.record(handle_of(node.event), lane);
    });
    for (work& part : value_work(each.values)) place(std::move(part), lane);
    if (node.its_work) place(std::move(*node.its_work), lane, node.memory);
    change_order([&](timelines& order) { order.record(handle_of(&each), lane); });
  }
  change_order([&](timelines& order) {
    for (const std::size_t last : shape.lanes) order.wait(stream, handle_of(&shape.steps[last]));
    for (const step& each : shape.steps) order.end_event(handle_of(&each));
  });
}

/// Such a graph may wait for anything, and tell anyone of its progress.
void graph_launch::place_in_a_row(handle stream) {
  monitor::count(gap::graph_order);
  change_order([&](timelines& order) {
    order.mark_context(handle_of(this), current_device());
    order.wait(stream, handle_of(this));
    order.end_event(handle_of(this));
  });
  place({.kind = work_kind::host_function}, stream);
  for (reported& each : nodes_) {
    if (each.its_work) place(std::move(*each.its_work), stream, each.memory);
  }
  place({.kind = work_kind::host_function}, stream);
}

void graph_launch::finish(CUgraphExec executable, stream_ref on, CUcontext context) {
  launcher_ = on.origin_of(work_kind::kernel, "cuGraphLaunch");
  // Launches of one executable never overlap. So it serves as the event of the last one's end, and of this
  // one's start.
  const handle edge = handle_of(executable);
  change_order([&](timelines& order) {
    order.wait(on.key, edge);
    order.record(edge, on.key);
  });
  const shape_ptr shape = shape_in(executable);
  shape ? place_in_order(*shape, edge, on.key) : place_in_a_row(on.key);
  change_order([&](timelines& order) { order.record(edge, on.key); });
  race::finish(std::move(placed_), on, context);
}

}  // namespace tasuki::race
