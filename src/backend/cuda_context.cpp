#include "backend/cuda_context.hpp"

#include "base/failure.hpp"
#include "base/text.hpp"

namespace tasuki::detail::cuda {
namespace {

/// The errors after which CUDA's documentation calls for a new process, and those where it does not say.
bool is_fatal(cudaError_t status) {
  switch (status) {
    case cudaErrorContained:
    case cudaErrorIllegalAddress:
    case cudaErrorLaunchTimeout:
    case cudaErrorAssert:
    case cudaErrorHardwareStackError:
    case cudaErrorIllegalInstruction:
    case cudaErrorMisalignedAddress:
    case cudaErrorInvalidAddressSpace:
    case cudaErrorInvalidPc:
    case cudaErrorLaunchFailure:
    case cudaErrorTensorMemoryLeak:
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

/// `version` is the one in the name of the pointer's type.
template <class Function>
void look_up(Function& function, const char* name, unsigned version) {
  void* address = nullptr;
  check(cudaGetDriverEntryPointByVersion(name, &address, version, cudaEnableDefault), name);
  if (address == nullptr) throw failure(errc::device_lost, concat("the driver lacks ", name));
  function = reinterpret_cast<Function>(address);
}

}  // namespace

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
  look_up(record_event, "cuEventRecord", 2000);
  look_up(pointer_attribute, "cuPointerGetAttribute", 4000);
  look_up(module_of, "cuFuncGetModule", 11000);
  look_up(count_functions, "cuModuleGetFunctionCount", 12040);
  look_up(list_functions, "cuModuleEnumerateFunctions", 12040);
  look_up(load_function, "cuFuncLoad", 12040);
  look_up(kernel_of_node, "cuGraphKernelNodeGetParams", 12000);
  look_up(launch_graph, "cuGraphLaunch", 10000);
}

context::context(int ordinal) : device(ordinal) {
  CUdevice found = 0;
  check(calls.get_device(&found, ordinal), "cuDeviceGet");
  check(calls.retain_context(&handle, found), "cuDevicePrimaryCtxRetain");
}

}  // namespace tasuki::detail::cuda
