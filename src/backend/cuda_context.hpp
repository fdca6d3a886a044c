#pragma once

// CUDA's per-thread state and its status codes, handled so that the application never notices the library.

#include <cuda.h>
#include <cudaTypedefs.h>
#include <cuda_runtime_api.h>

#include <string>

namespace tasuki::detail::cuda {

/// Such as "an illegal memory access was encountered (cudaErrorIllegalAddress)".
std::string describe(cudaError_t status);

/// Throws `failure`, and clears the thread's last error so that the application does not inherit it.
[[noreturn]] void fail(cudaError_t status, const char* call);

inline void check(cudaError_t status, const char* call) {
  if (status != cudaSuccess) fail(status, call);
}

/// The two interfaces number their errors alike.
inline void check(CUresult status, const char* call) { check(static_cast<cudaError_t>(status), call); }

/// For a call that can be done without. Throws only if the device is lost, and clears the last error too.
bool succeeded(cudaError_t status, const char* call);

/// Reads and clears the last error of the module that holds a body.
inline cudaError_t take_last_error(int (*reader)()) {
  return reader != nullptr ? static_cast<cudaError_t>(reader()) : cudaGetLastError();
}

/// What only the driver interface can do. Looked up at run time, so that programs start with no driver.
struct driver {
  driver();

  PFN_cuDeviceGet_v2000 get_device = nullptr;
  PFN_cuDevicePrimaryCtxRetain_v7000 retain_context = nullptr;
  PFN_cuCtxGetCurrent_v4000 get_context = nullptr;
  PFN_cuCtxSetCurrent_v4000 set_context = nullptr;
  PFN_cuEventRecord_v2000 record_event = nullptr;
  PFN_cuPointerGetAttribute_v4000 pointer_attribute = nullptr;
  PFN_cuFuncGetModule_v11000 module_of = nullptr;
  PFN_cuModuleGetFunctionCount_v12040 count_functions = nullptr;
  PFN_cuModuleEnumerateFunctions_v12040 list_functions = nullptr;
  PFN_cuFuncLoad_v12040 load_function = nullptr;
  PFN_cuGraphKernelNodeGetParams_v12000 kernel_of_node = nullptr;  // the runtime's knows only its own kernels
  PFN_cuGraphLaunch_v10000 launch_graph = nullptr;  // the runtime's would overwrite the body's last error
};

/// One device's primary context, which like the CUDA runtime's own stays until the process ends.
struct context {
  explicit context(int ordinal);

  /// Makes it current, and gives the context for `leave` to go back to. `cudaSetDevice` will not do, because
  /// going back to a new thread's default with it would create a context on device 0.
  [[nodiscard]] CUcontext enter() const noexcept {
    CUcontext before = nullptr;
    calls.get_context(&before);
    if (before == handle) [[likely]]
      return handle;
    calls.set_context(handle);
    // A thread with no context is on device 0 already, as far as anyone can tell.
    return before == nullptr && device == 0 ? handle : before;
  }
  void leave(CUcontext before) const noexcept {
    if (before != handle) [[unlikely]]
      calls.set_context(before);
  }

  driver calls;
  int device;
  CUcontext handle = nullptr;
};

/// Makes the context current for a scope.
class context_scope {
 public:
  explicit context_scope(const context& wanted) noexcept : wanted_(wanted), before_(wanted.enter()) {}
  context_scope(const context_scope&) = delete;
  context_scope& operator=(const context_scope&) = delete;
  ~context_scope() { wanted_.leave(before_); }

 private:
  const context& wanted_;
  CUcontext before_;
};

/// Also lets the thread make calls, such as event queries and allocations, that would otherwise break a graph
/// capture that any other thread has begun in global mode.
class capture_safe_scope {
 public:
  explicit capture_safe_scope(const context& wanted) noexcept : current_(wanted) {
    cudaThreadExchangeStreamCaptureMode(&mode_);
  }
  capture_safe_scope(const capture_safe_scope&) = delete;
  capture_safe_scope& operator=(const capture_safe_scope&) = delete;
  ~capture_safe_scope() { cudaThreadExchangeStreamCaptureMode(&mode_); }

 private:
  context_scope current_;
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

}  // namespace tasuki::detail::cuda
