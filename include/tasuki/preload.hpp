#pragma once

#include <tasuki/runtime.hpp>

namespace tasuki {

namespace detail {

/// Calls `find(kernel)` on the runtime's device for the driver's handle, and loads that kernel or its module.
TASUKI_EXPORT void preload(runtime& rt, const void* kernel, int (*find)(void** function, const void* kernel),
                           bool whole_module);

#ifdef __CUDACC__
// These have internal linkage because only the CUDA runtime of the caller's own module knows its kernels, and
// because each source file needs an anchor of its own.
template <class = void>
static int find_kernel(void** function, const void* kernel) {
  const cudaError_t status = cudaGetFuncBySymbol(reinterpret_cast<cudaFunction_t*>(function), kernel);
  if (status != cudaSuccess) cudaGetLastError();
  return status;
}

template <class = void>
static __global__ void anchor_kernel() {}
#endif

}  // namespace detail

/// Loads every kernel of the calling source file, those of `for_each` included.
///
/// CUDA loads a kernel at its first launch, and that waits for all running kernels and stalls every other
/// thread. Call this at start-up. It does nothing on the CPU backend, or where nvcc did not compile the call.
/// Throws `unsupported` if the file holds no code for this device, or the driver is older than CUDA 12.4.
template <class Unused = void>
static void preload([[maybe_unused]] runtime& rt) {
#ifdef __CUDACC__
  detail::preload(rt, reinterpret_cast<const void*>(&detail::anchor_kernel<Unused>),
                  detail::find_kernel<Unused>, true);
#endif
}

#ifdef __CUDACC__
/// Loads one `__global__` function.
template <class... Parameters>
static void preload(runtime& rt, void (*kernel)(Parameters...)) {
  detail::preload(rt, reinterpret_cast<const void*>(kernel), detail::find_kernel<>, false);
}
#endif

}  // namespace tasuki
