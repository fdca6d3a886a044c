#include "backend/cuda/cuda_context.hpp"

#include <pthread.h>

#include <algorithm>

#include "backend/cuda/compat.hpp"
#include "base/text.hpp"

namespace tasuki::detail::cuda {
namespace {

/// The errors after which CUDA's documentation calls for a new process, and those where it does not say.
bool is_fatal(cudaError_t status) {
  switch (static_cast<int>(status)) {
    case compat::error_contained:
    case cudaErrorIllegalAddress:
    case cudaErrorLaunchTimeout:
    case cudaErrorAssert:
    case cudaErrorHardwareStackError:
    case cudaErrorIllegalInstruction:
    case cudaErrorMisalignedAddress:
    case cudaErrorInvalidAddressSpace:
    case cudaErrorInvalidPc:
    case cudaErrorLaunchFailure:
    case compat::error_tensor_memory_leak:
    case cudaErrorMpsClientTerminated:
    case cudaErrorExternalDevice:
    case cudaErrorECCUncorrectable:
    case cudaErrorNvlinkUncorrectable:
    case cudaErrorUnknown:
    case cudaErrorContextIsDestroyed:
    case cudaErrorCudartUnloading:
      return true;
    default:
      return false;
  }
}

template <class Function>
void look_up(Function& function, const char* name, unsigned version) {
  void* const address = find_in_driver(name, version);
  if (address == nullptr) throw failure(errc::device_lost, concat("the driver lacks ", name));
  function = reinterpret_cast<Function>(address);
}

}  // namespace

void* find_in_driver(const char* name, unsigned version) {
  void* address = nullptr;
  return succeeded(compat::driver_entry_point(name, &address, version), name) ? address : nullptr;
}

std::string describe(cudaError_t status) {
  return concat(cudaGetErrorString(status), " (", cudaGetErrorName(status), ")");
}

void fail(cudaError_t status, const char* call) {
  cudaGetLastError();
  throw failure(is_fatal(status) ? errc::device_lost : errc::job_failed, concat(call, ": ", describe(status)));
}

bool succeeded(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return true;
  if (is_fatal(status)) fail(status, call);
  cudaGetLastError();
  return false;
}

driver::driver() {
  look_up(get_device, "cuDeviceGet", 2000);
  look_up(retain_context, "cuDevicePrimaryCtxRetain", 7000);
  look_up(get_context, "cuCtxGetCurrent", 4000);
  look_up(set_context, "cuCtxSetCurrent", 4000);
  look_up(id_of_context, "cuCtxGetId", 12000);
  look_up(current_device, "cuCtxGetDevice", 2000);
  look_up(is_capturing, "cuStreamIsCapturing", 10000);
  look_up(record_event, "cuEventRecord", 2000);
  look_up(pointer_attribute, "cuPointerGetAttribute", 4000);
  look_up(launch_graph, "cuGraphLaunch", 10000);
  look_up(device_attribute, "cuDeviceGetAttribute", 2000);
  look_up(page_size, "cuMemGetAllocationGranularity", 10020);
  look_up(reserve_addresses, "cuMemAddressReserve", 10020);
  look_up(free_addresses, "cuMemAddressFree", 10020);
  look_up(create_pages, "cuMemCreate", 10020);
  look_up(release_pages, "cuMemRelease", 10020);
  look_up(map_pages, "cuMemMap", 10020);
  look_up(unmap_pages, "cuMemUnmap", 10020);
  look_up(set_access, "cuMemSetAccess", 10020);
}

context::context(int ordinal) : device(ordinal) {
  check(calls.get_device(&own_device_, ordinal), "cuDeviceGet");
  check(calls.retain_context(&handle, own_device_), "cuDevicePrimaryCtxRetain");
  check(calls.id_of_context(handle, &id_), "cuCtxGetId");
}

int context::attribute(CUdevice_attribute which) const noexcept {
  int value = 0;
  return calls.device_attribute(&value, which, own_device_) == CUDA_SUCCESS ? value : 0;
}

bool context::has_rival_current() const noexcept {
  CUcontext current = nullptr;
  CUdevice its_device = 0;
  calls.get_context(&current);
  return current != nullptr && current != handle && calls.current_device(&its_device) == CUDA_SUCCESS &&
         its_device == own_device_;
}

bool context::in_use() const noexcept {
  return std::ranges::any_of(stripes_, [](const stripe& each) { return each.uses.load() != 0; });
}

bool context::was_replaced() const noexcept {
  unsigned long long now = 0;
  const CUresult status = calls.id_of_context(handle, &now);
  if (status == CUDA_SUCCESS) return now != id_;
  return status == CUDA_ERROR_CONTEXT_IS_DESTROYED || status == CUDA_ERROR_INVALID_CONTEXT;
}

// A use counts itself before it looks, and a reset closes before it looks, so one of the two sees the other.
// Threads' handles lie a stack and a page apart.
[[gnu::hot]] context_use::context_use(const context& used)
    : uses_(used.stripes_[pthread_self() / 4096 % used.stripes_.size()].uses) {
  if (!used.closed_.load()) {  // or refused uses could keep it from ever looking unused
    ++uses_;
    if (!used.closed_.load() && !used.was_replaced()) [[likely]]
      return;
    --uses_;
  }
  throw context::reset_failure();
}

}  // namespace tasuki::detail::cuda
