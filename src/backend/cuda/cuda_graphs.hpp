#pragma once

// The CUDA backend's graphs. backend.hpp has their contract.

#include "backend/backend.hpp"
#include "backend/cuda/cuda_context.hpp"

namespace tasuki::detail::cuda {

bool begin_capture(cudaStream_t stream);
/// Null if the capture is broken, or a replay would not do what the plain calls do.
graph_ptr end_capture(const context& owner, cudaStream_t stream);

graph_ptr instantiate(const context& owner, const device_graph& captured);
bool replay(const context& owner, cudaStream_t stream, const device_graph& executable);

}  // namespace tasuki::detail::cuda
