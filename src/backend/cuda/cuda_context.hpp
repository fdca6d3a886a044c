#pragma once

// CUDA's per-thread state and its status codes, handled so that the application never notices the library.

#include <cuda.h>
#include <cudaTypedefs.h>
#include <cuda_runtime_api.h>

#include <array>
#include <atomic>
#include <string>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "hooks/state.hpp"
#include "sync/system.hpp"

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

/// Null if it has none. `version` is the one in the name of the pointer's type.
void* find_in_driver(const char* name, unsigned version);

/// The same for a function that only `feature` needs. Throws `unsupported` if the driver has none.
template <class Function>
Function optional_call(const char* feature, const char* name, unsigned version) {
  void* const address = find_in_driver(name, version);
  if (address == nullptr)
    throw failure(errc::unsupported, concat(feature, " cannot be used: the driver lacks ", name));
  return reinterpret_cast<Function>(address);
}

/// What only the driver interface can do. Looked up at run time, so that programs start with no driver.
struct driver {
  driver();

  PFN_cuDeviceGet_v2000 get_device = nullptr;
  PFN_cuDevicePrimaryCtxRetain_v7000 retain_context = nullptr;
  PFN_cuCtxGetCurrent_v4000 get_context = nullptr;
  PFN_cuCtxSetCurrent_v4000 set_context = nullptr;
  PFN_cuCtxGetId_v12000 id_of_context = nullptr;
  PFN_cuCtxGetDevice_v2000 current_device = nullptr;
  PFN_cuStreamIsCapturing_v10000 is_capturing = nullptr;
  PFN_cuEventRecord_v2000 record_event = nullptr;
  PFN_cuPointerGetAttribute_v4000 pointer_attribute = nullptr;
  PFN_cuGraphLaunch_v10000 launch_graph = nullptr;  // the runtime's would overwrite the body's last error
  PFN_cuDeviceGetAttribute_v2000 device_attribute = nullptr;
  PFN_cuMemGetAllocationGranularity_v10020 page_size = nullptr;
  PFN_cuMemAddressReserve_v10020 reserve_addresses = nullptr;
  PFN_cuMemAddressFree_v10020 free_addresses = nullptr;
  PFN_cuMemCreate_v10020 create_pages = nullptr;
  PFN_cuMemRelease_v10020 release_pages = nullptr;
  PFN_cuMemMap_v10020 map_pages = nullptr;
  PFN_cuMemUnmap_v10020 unmap_pages = nullptr;
  PFN_cuMemSetAccess_v10020 set_access = nullptr;
};

/// One device's primary context, which like the CUDA runtime's own stays until the process ends or the
/// device is reset.
class context {
 public:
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

  [[nodiscard]] CUdevice own_device() const noexcept { return own_device_; }

  /// 0 for one that the driver does not know.
  [[nodiscard]] int attribute(CUdevice_attribute which) const noexcept;

  /// Whether the calling thread is in another context of the same device.
  [[nodiscard]] bool has_rival_current() const noexcept;

  /// Lets no new `context_use` begin.
  void close() noexcept { closed_ = true; }
  /// Whether a reset has happened, even one that no hook saw: through the driver, or in a module without the
  /// library.
  [[nodiscard]] bool was_replaced() const noexcept;
  [[nodiscard]] bool in_use() const noexcept;
  static failure reset_failure() { return {errc::device_lost, "the device was reset, as by cudaDeviceReset"}; }

  driver calls;
  int device;
  CUcontext handle = nullptr;

 private:
  friend class context_use;

  struct alignas(cache_line) stripe {
    std::atomic<int> uses{0};
  };
  CUdevice own_device_ = 0;
  unsigned long long id_ = 0;
  std::atomic<bool> closed_{false};
  mutable std::array<stripe, 64> stripes_;
};

/// Holds off a reset of the device for a scope, since the driver crashes on a handle that a reset has
/// destroyed. Throws `device_lost` if there has been one.
class context_use {
 public:
  explicit context_use(const context& used);
  context_use(const context_use&) = delete;
  context_use& operator=(const context_use&) = delete;
  ~context_use() { --uses_; }

 private:
  std::atomic<int>& uses_;
};

/// Also makes the context current.
class current_context {
 public:
  explicit current_context(const context& wanted) : used_(wanted), wanted_(wanted), before_(wanted.enter()) {}
  current_context(const current_context&) = delete;
  current_context& operator=(const current_context&) = delete;
  ~current_context() { wanted_.leave(before_); }

 private:
  context_use used_;
  const context& wanted_;
  CUcontext before_;
};

/// The same for the library's own calls, which the hooks must not take for those of a body on this thread.
class context_scope {
 public:
  explicit context_scope(const context& wanted) : current_(wanted) {}

 private:
  current_context current_;
  hooks::body_scope own_calls_{nullptr};
};

/// Also lets the thread make calls, such as event queries and allocations, that would otherwise break a graph
/// capture that any other thread has begun in global mode.
class capture_safe_scope {
 public:
  explicit capture_safe_scope(const context& wanted) : current_(wanted) {
    cudaThreadExchangeStreamCaptureMode(&mode_);
  }
  capture_safe_scope(const capture_safe_scope&) = delete;
  capture_safe_scope& operator=(const capture_safe_scope&) = delete;
  ~capture_safe_scope() { cudaThreadExchangeStreamCaptureMode(&mode_); }

 private:
  context_scope current_;
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

/// For giving something back, where nothing can be done about an error, and a reset has given it back already.
template <class Call>
void call_quietly(const context& wanted, Call call) noexcept {
  try {
    const capture_safe_scope scope(wanted);
    if (call() != cudaSuccess) cudaGetLastError();
  } catch (const failure&) {  // NOLINT(bugprone-empty-catch)
  }
}

}  // namespace tasuki::detail::cuda
