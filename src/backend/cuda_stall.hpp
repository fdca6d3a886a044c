#pragma once

#include <cuda_runtime_api.h>

#include <chrono>
#include <mutex>

namespace tasuki::detail::cuda {

/// A kernel that only lets time pass, loaded by its first launch. Host functions will not do, since the driver
/// runs those of all streams one after another. The device must be current. Thread-safe.
class stall_kernel {
 public:
  void launch(cudaStream_t stream, std::chrono::nanoseconds time);
  void unload() noexcept;

 private:
  std::mutex guard_;
  cudaLibrary_t library_ = nullptr;
  cudaKernel_t kernel_ = nullptr;
};

}  // namespace tasuki::detail::cuda
