#pragma once

// The CUDA backend's graphs. backend.hpp has their contract.

#include "backend/backend.hpp"
#include "backend/cuda_context.hpp"

namespace tasuki::detail::cuda {

graph_ptr capture(const context& owner, cudaStream_t stream, const backend::body& work);
graph_ptr instantiate(const context& owner, const device_graph& captured);
bool update(const context& owner, device_graph& executable, const device_graph& captured);
bool replay(const context& owner, cudaStream_t stream, const device_graph& executable);

}  // namespace tasuki::detail::cuda
