#include "backend/cuda_graphs.hpp"

#include <optional>
#include <utility>
#include <vector>

#include "backend/cuda_graph_memory.hpp"

namespace tasuki::detail::cuda {
namespace {

template <class Handle, cudaError_t (*Destroy)(Handle)>
class owned_graph final : public device_graph {
 public:
  explicit owned_graph(const context& owner) noexcept : owner_(owner) {}
  ~owned_graph() override {
    const capture_safe_scope scope(owner_);
    if (handle != nullptr && Destroy(handle) != cudaSuccess) cudaGetLastError();
  }

  static Handle of(const device_graph& graph) noexcept { return static_cast<const owned_graph&>(graph).handle; }

  Handle handle = nullptr;

 private:
  const context& owner_;
};

using captured_graph = owned_graph<cudaGraph_t, cudaGraphDestroy>;
using executable_graph = owned_graph<cudaGraphExec_t, cudaGraphExecDestroy>;

/// False for any node but a kernel. Others may hide one, or be tied to memory that is freed before an update.
bool add_node(const context& owner, cudaGraphNode_t node, std::vector<std::uintptr_t>& layout) {
  cudaGraphNodeType type{};
  if (!succeeded(cudaGraphNodeGetType(node, &type), "cudaGraphNodeGetType") || type != cudaGraphNodeTypeKernel)
    return false;
  CUDA_KERNEL_NODE_PARAMS kernel{};
  if (owner.calls.kernel_of_node(node, &kernel) != CUDA_SUCCESS) return false;
  layout.insert(layout.end(), {reinterpret_cast<std::uintptr_t>(kernel.func),
                               reinterpret_cast<std::uintptr_t>(kernel.kern), kernel.sharedMemBytes});
  return true;
}

/// Only in a chain is it certain which nodes an update will pair.
std::optional<std::vector<std::uintptr_t>> layout_of(const context& owner, cudaGraph_t graph) {
  std::vector<std::uintptr_t> layout;
  cudaGraphNode_t node = nullptr;
  const auto list_next = [&](cudaGraphNode_t* into, std::size_t& count) {
    return succeeded(node == nullptr ? cudaGraphGetRootNodes(graph, into, &count)
                                     : cudaGraphNodeGetDependentNodes(node, into, nullptr, &count),
                     "walking a graph");
  };
  for (;;) {
    std::size_t count = 0;
    if (!list_next(nullptr, count) || count > 1) return std::nullopt;
    if (count == 0) return layout;
    cudaGraphNode_t next = nullptr;
    if (!list_next(&next, count) || !add_node(owner, next, layout)) return std::nullopt;
    node = next;
  }
}

}  // namespace

graph_ptr capture(const context& owner, cudaStream_t stream, const backend::body& work) {
  check(take_last_error(work.last_error), "a CUDA call or kernel launch in the body");  // before the graph's
  auto made = std::make_unique<captured_graph>(owner);
  // This mode leaves other threads their cudaMalloc, and breaks the capture if the body allocates or
  // synchronises. It does not see work on the legacy stream. Capturing on a blocking stream would, but would
  // also fail that work in every other thread.
  if (!succeeded(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal), "cudaStreamBeginCapture")) {
    return nullptr;
  }
  bool whole = true;
  try {
    work({backend_kind::cuda, stream});
  } catch (...) {
    whole = false;
  }
  whole = take_last_error(work.last_error) == cudaSuccess && whole;
  if (!succeeded(cudaStreamEndCapture(stream, &made->handle), "cudaStreamEndCapture") || !whole) return nullptr;
  const capture_safe_scope scope(owner);
  std::optional<std::vector<allocation>> used = allocations_of(owner, made->handle);
  if (!used) return nullptr;
  if (!used->empty())
    made->has_its_memory = [&owner, all = std::move(*used)] { return still_exist(owner, all); };
  made->layout = layout_of(owner, made->handle);
  return made;
}

graph_ptr instantiate(const context& owner, const device_graph& captured) {
  const capture_safe_scope scope(owner);
  auto made = std::make_unique<executable_graph>(owner);
  const cudaError_t status = cudaGraphInstantiate(&made->handle, captured_graph::of(captured), 0);
  return succeeded(status, "cudaGraphInstantiate") ? std::move(made) : nullptr;
}

bool update(const context& owner, device_graph& executable, const device_graph& captured) {
  const capture_safe_scope scope(owner);
  cudaGraphExecUpdateResultInfo result{};
  return succeeded(cudaGraphExecUpdate(executable_graph::of(executable), captured_graph::of(captured), &result),
                   "cudaGraphExecUpdate");
}

bool replay(const context& owner, cudaStream_t stream, const device_graph& executable) {
  // If the device is lost, the capture or the launches that come next say so.
  return owner.calls.launch_graph(executable_graph::of(executable), stream) == CUDA_SUCCESS;
}

}  // namespace tasuki::detail::cuda
