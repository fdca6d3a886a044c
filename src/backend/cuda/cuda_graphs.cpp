#include "backend/cuda/cuda_graphs.hpp"

#include <optional>
#include <utility>
#include <vector>

#include "backend/cuda/cuda_graph_memory.hpp"

namespace tasuki::detail::cuda {
namespace {

template <class Handle, cudaError_t (*Destroy)(Handle)>
class owned_graph final : public device_graph {
 public:
  explicit owned_graph(const context& owner) noexcept : owner_(owner) {}
  ~owned_graph() override {
    if (handle != nullptr) call_quietly(owner_, [this] { return Destroy(handle); });
  }

  static Handle of(const device_graph& graph) noexcept { return static_cast<const owned_graph&>(graph).handle; }

  Handle handle = nullptr;

 private:
  const context& owner_;
};

using captured_graph = owned_graph<cudaGraph_t, cudaGraphDestroy>;
using executable_graph = owned_graph<cudaGraphExec_t, cudaGraphExecDestroy>;

}  // namespace

bool begin_capture(cudaStream_t stream) {
  const hooks::body_scope own_calls(nullptr);
  // This mode leaves other threads their cudaMalloc, and breaks the capture if the body allocates or
  // synchronises.
  return succeeded(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal), "cudaStreamBeginCapture");
}

graph_ptr end_capture(const context& owner, cudaStream_t stream) {
  const hooks::body_scope own_calls(nullptr);
  auto made = std::make_unique<captured_graph>(owner);
  if (!succeeded(cudaStreamEndCapture(stream, &made->handle), "cudaStreamEndCapture")) return nullptr;
  const capture_safe_scope scope(owner);
  std::optional<graph_needs> needs = needs_of(owner, made->handle);
  if (!needs) return nullptr;
  made->own_bytes = needs->own_bytes;
  if (!needs->used.empty())
    made->has_its_memory = [&owner, all = std::move(needs->used)] { return still_exist(owner, all); };
  return made;
}

graph_ptr instantiate(const context& owner, const device_graph& captured) {
  const capture_safe_scope scope(owner);
  auto made = std::make_unique<executable_graph>(owner);
  const cudaError_t status = cudaGraphInstantiate(&made->handle, captured_graph::of(captured), 0);
  return succeeded(status, "cudaGraphInstantiate") ? std::move(made) : nullptr;
}

bool replay(const context& owner, cudaStream_t stream, const device_graph& executable) {
  // If the device is lost, the capture or the launches that come next say so.
  return owner.calls.launch_graph(executable_graph::of(executable), stream) == CUDA_SUCCESS;
}

}  // namespace tasuki::detail::cuda
