#include "backend/cuda/cuda_kernels.hpp"

#include <cstdint>
#include <mutex>

#include "backend/cuda/cuda_context.hpp"
#include "sync/locks.hpp"
#include "sync/process.hpp"

namespace tasuki::detail::cuda {
namespace {

// As PTX for the driver to compile, so that the library holds no code for particular cards.
constexpr const char* kernels_source = R"(
.version 8.0
.target sm_75
.address_size 64

.visible .entry tasuki_stall(.param .u64 nanoseconds) {
  .reg .u64 %now, %end;
  .reg .pred %early;
  ld.param.u64 %end, [nanoseconds];
  mov.u64 %now, %globaltimer;
  add.u64 %end, %end, %now;
again:
  mov.u64 %now, %globaltimer;
  setp.lt.u64 %early, %now, %end;
  @%early bra again;
  ret;
})";

/// One for the process, good on every device, and never unloaded: each round of loading and unloading leaks
/// about 1.5 KB inside CUDA.
class kernel_library {
 public:
  /// Loads the library if need be. A failure may pass, so it is not remembered.
  cudaError_t find(cudaKernel_t& kernel, const char* name) {
    const std::lock_guard lock(guard_);
    if (handle_ == nullptr) {
      cudaLibrary_t made = nullptr;
      const cudaError_t status =
          cudaLibraryLoadData(&made, kernels_source, nullptr, nullptr, 0, nullptr, nullptr, 0);
      if (status != cudaSuccess) return status;
      handle_ = made;
    }
    return cudaLibraryGetKernel(&kernel, handle_, name);
  }

 private:
  mutex guard_;
  cudaLibrary_t handle_ = nullptr;
};

cudaError_t load_kernel(cudaKernel_t& kernel, const char* name) {
  const cudaError_t status = immortal<kernel_library>().find(kernel, name);
  cudaFuncAttributes unused{};
  return status == cudaSuccess ? cudaFuncGetAttributes(&unused, kernel) : status;  // asking loads it
}

}  // namespace

void own_kernels::load() {
  load_status_ = load_kernel(stall_, "tasuki_stall");
  succeeded(load_status_, "loading tasuki's kernels");
}

void own_kernels::stall(cudaStream_t stream, std::chrono::nanoseconds time) const {
  check(load_status_, "loading tasuki's kernels");
  auto nanoseconds = static_cast<std::uint64_t>(time.count());
  void* argument = &nanoseconds;
  check(cudaLaunchKernel(stall_, dim3(1), dim3(1), &argument, 0, stream), "cudaLaunchKernel");
}

}  // namespace tasuki::detail::cuda
