#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <chrono>

namespace tasuki::detail::cuda {

/// The library's own kernels on one device, which must be current. Thread-safe after `load`.
class own_kernels {
 public:
  /// May wait for every running kernel, so that no launch has to. Where the driver cannot compile them, `stall`
  /// will throw.
  void load();

  /// Only lets time pass. Host functions will not do, since the driver runs those of all streams one after
  /// another.
  void stall(cudaStream_t stream, std::chrono::nanoseconds time) const;

 private:
  cudaError_t load_status_ = cudaSuccess;
  cudaKernel_t stall_ = nullptr;
};

/// Loads a kernel of the application, or all of its module, into the current context. Throws `unsupported` if
/// the driver is older than CUDA 12.4.
void load_ahead(CUfunction kernel, bool whole_module);

}  // namespace tasuki::detail::cuda
