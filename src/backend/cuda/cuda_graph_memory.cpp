#include "backend/cuda/cuda_graph_memory.hpp"

#include <algorithm>

#include "base/byte_range.hpp"

namespace tasuki::detail::cuda {
namespace {

struct graph_memory {
  std::vector<CUdeviceptr> named;  ///< By copies and fills.
  std::vector<byte_range> own;     ///< From `cudaMallocAsync` in the body. It exists only while the graph runs.

  /// False if the node cannot be replayed.
  bool add(cudaGraphNode_t node) {
    cudaGraphNodeType type{};
    if (!succeeded(cudaGraphNodeGetType(node, &type), "cudaGraphNodeGetType")) return false;
    if (type == cudaGraphNodeTypeMemset) {
      cudaMemsetParams fill{};
      if (!succeeded(cudaGraphMemsetNodeGetParams(node, &fill), "cudaGraphMemsetNodeGetParams")) return false;
      named.push_back(reinterpret_cast<CUdeviceptr>(fill.dst));
    } else if (type == cudaGraphNodeTypeMemcpy) {
      cudaMemcpy3DParms copy{};
      if (!succeeded(cudaGraphMemcpyNodeGetParams(node, &copy), "cudaGraphMemcpyNodeGetParams")) return false;
      if (copy.srcArray == nullptr) named.push_back(reinterpret_cast<CUdeviceptr>(copy.srcPtr.ptr));
      if (copy.dstArray == nullptr) named.push_back(reinterpret_cast<CUdeviceptr>(copy.dstPtr.ptr));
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
  for (const CUdeviceptr address : memory->named) {
    if (memory->owns(address)) continue;
    const std::optional<std::uint64_t> id = id_at(owner, address);
    if (!id) return std::nullopt;
    found.used.push_back({address, *id});
  }
  return found;
}

bool still_exist(const context& owner, std::span<const allocation> used) {
  return std::ranges::all_of(used,
                             [&](const allocation& each) { return id_at(owner, each.address) == each.id; });
}

}  // namespace tasuki::detail::cuda
