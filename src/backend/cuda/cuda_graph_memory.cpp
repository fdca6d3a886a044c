#include "backend/cuda/cuda_graph_memory.hpp"

#include <algorithm>

#include "base/byte_range.hpp"

namespace tasuki::detail::cuda {
namespace {

struct graph_memory {
  std::vector<byte_range> named;  ///< By copies and fills.
  std::vector<byte_range> own;    ///< From `cudaMallocAsync` in the body. It exists only while the graph runs.

  void name(const void* first, std::size_t width, std::size_t pitch, std::size_t rows) {
    const auto begin = reinterpret_cast<std::uintptr_t>(first);
    named.push_back({begin, begin + width + (rows > 1 ? (rows - 1) * pitch : 0)});
  }

  /// False if the node cannot be replayed.
  bool add(cudaGraphNode_t node) {
    cudaGraphNodeType type{};
    if (!succeeded(cudaGraphNodeGetType(node, &type), "cudaGraphNodeGetType")) return false;
    if (type == cudaGraphNodeTypeMemset) {
      cudaMemsetParams fill{};
      if (!succeeded(cudaGraphMemsetNodeGetParams(node, &fill), "cudaGraphMemsetNodeGetParams")) return false;
      name(fill.dst, fill.width * fill.elementSize, fill.pitch, fill.height);
    } else if (type == cudaGraphNodeTypeMemcpy) {
      cudaMemcpy3DParms copy{};
      if (!succeeded(cudaGraphMemcpyNodeGetParams(node, &copy), "cudaGraphMemcpyNodeGetParams")) return false;
      const std::size_t rows = copy.extent.height * copy.extent.depth;
      if (copy.srcArray == nullptr) name(copy.srcPtr.ptr, copy.extent.width, copy.srcPtr.pitch, rows);
      if (copy.dstArray == nullptr) name(copy.dstPtr.ptr, copy.extent.width, copy.dstPtr.pitch, rows);
    } else if (type == cudaGraphNodeTypeMemAlloc) {
      cudaMemAllocNodeParams made{};
      if (!succeeded(cudaGraphMemAllocNodeGetParams(node, &made), "cudaGraphMemAllocNodeGetParams"))
        return false;
      const auto begin = reinterpret_cast<std::uintptr_t>(made.dptr);
      own.push_back({begin, begin + made.bytesize});
    }
    return type != cudaGraphNodeTypeHost;
  }

  [[nodiscard]] bool owns(CUdeviceptr address) const {
    return std::ranges::any_of(own, [&](byte_range each) { return each.contains({address, address + 1}); });
  }
};

std::optional<graph_memory> memory_of(cudaGraph_t graph) {
  std::size_t count = 0;
  if (!succeeded(cudaGraphGetNodes(graph, nullptr, &count), "cudaGraphGetNodes")) return std::nullopt;
  std::vector<cudaGraphNode_t> nodes(count);
  if (count != 0 && !succeeded(cudaGraphGetNodes(graph, nodes.data(), &count), "cudaGraphGetNodes"))
    return std::nullopt;
  graph_memory found;
  if (!std::ranges::all_of(nodes, [&](cudaGraphNode_t each) { return found.add(each); })) return std::nullopt;
  return found;
}

/// None for memory that the driver does not know.
std::optional<std::uint64_t> id_at(const context& owner, CUdeviceptr address) {
  std::uint64_t id = 0;
  if (owner.calls.pointer_attribute(&id, CU_POINTER_ATTRIBUTE_BUFFER_ID, address) != CUDA_SUCCESS)
    return std::nullopt;
  return id;
}

}  // namespace

std::optional<graph_needs> needs_of(const context& owner, cudaGraph_t graph) {
  const std::optional<graph_memory> memory = memory_of(graph);
  if (!memory) return std::nullopt;
  graph_needs found;
  // The driver gives allocations that follow each other the same addresses, and those count once.
  std::vector<byte_range> own = memory->own;
  std::ranges::sort(own, {}, &byte_range::begin);
  for (std::size_t counted_to = 0; const byte_range each : own) {
    found.own_bytes += std::max(each.end, counted_to) - std::max(each.begin, counted_to);
    counted_to = std::max(each.end, counted_to);
  }
  for (const byte_range range : memory->named) {
    if (memory->owns(range.begin)) continue;
    const std::optional<std::uint64_t> first = id_at(owner, range.begin);
    if (!first) return std::nullopt;
    found.used.push_back({range.begin, *first});
    // Each mapping is an allocation of its own, and eviction can replace any one of them.
    constexpr std::size_t least_page = std::size_t{2} << 20;
    for (std::size_t at = ((range.begin / least_page) + 1) * least_page; at < range.end; at += least_page) {
      if (const auto id = id_at(owner, at); id && *id != found.used.back().id) found.used.push_back({at, *id});
    }
  }
  return found;
}

bool still_exist(const context& owner, std::span<const allocation> used) {
  return std::ranges::all_of(used,
                             [&](const allocation& each) { return id_at(owner, each.address) == each.id; });
}

}  // namespace tasuki::detail::cuda
