#pragma once

// All that differs between the CUDA toolkits from 12.4 on, apart from the list of hooked calls.
//
// A program runs on any driver of its toolkit's major version or a later one. So a build with CUDA 12 makes
// only calls that the driver of 12.0 has, even where its toolkit offers newer ones.

#include <cuda.h>
#include <cudaTypedefs.h>
#include <cuda_runtime_api.h>

#include <cstddef>

namespace tasuki::detail::cuda::compat {

// Headers before 12.8 lack these names, and a newer driver gives the numbers all the same.
constexpr int error_contained = 226;
constexpr int error_tensor_memory_leak = 721;

/// `PFN_cuGreenCtxStreamCreate_v12050`, which a build with 12.4 can call too if the driver has it.
using green_stream_creator = CUresult (*)(CUstream*, CUgreenCtx, unsigned flags, int priority);

/// The driver's function as it was in that version of CUDA. It fails or gives null if there is none.
inline cudaError_t driver_entry_point(const char* name, void** address, unsigned version) {
#if CUDART_VERSION >= 12050
  return cudaGetDriverEntryPointByVersion(name, address, version, cudaEnableDefault);
#else
  // The runtime's own lookup asks for the toolkit's version, so it could give a function with other parameters,
  // and hides those that came later.
  void* finder = nullptr;
  const cudaError_t status = cudaGetDriverEntryPoint("cuGetProcAddress", &finder, cudaEnableDefault);
  if (status != cudaSuccess) return status;
  return static_cast<cudaError_t>(reinterpret_cast<PFN_cuGetProcAddress_v12000>(finder)(
      name, address, static_cast<int>(version), CU_GET_PROC_ADDRESS_DEFAULT, nullptr));
#endif
}

#if CUDART_VERSION >= 13000

constexpr bool has_batched_copies = true;

inline cudaError_t copy_batch(void* const* to, const void* const* from, const std::size_t* bytes,
                              std::size_t count, cudaStream_t stream) {
  cudaMemcpyAttributes attributes{};
  attributes.srcAccessOrder = cudaMemcpySrcAccessOrderStream;
  std::size_t first = 0;
  return cudaMemcpyBatchAsync(to, from, bytes, count, &attributes, &first, 1, stream);
}

inline cudaError_t prefetch(const void* memory, std::size_t bytes, cudaMemLocation to, cudaStream_t stream) {
  return cudaMemPrefetchAsync(memory, bytes, to, 0, stream);
}

inline cudaError_t load_library(CUlibrary* made, const char* source) {
  return cudaLibraryLoadData(made, source, nullptr, nullptr, 0, nullptr, nullptr, 0);
}

inline cudaError_t find_kernel(CUkernel* found, CUlibrary library, const char* name) {
  return cudaLibraryGetKernel(found, library, name);
}

/// Into the current context.
inline cudaError_t load_kernel(CUkernel kernel) {
  cudaFuncAttributes unused{};
  return cudaFuncGetAttributes(&unused, kernel);  // asking loads it
}

inline cudaError_t launch_one_thread(CUkernel kernel, void** arguments, cudaStream_t stream) {
  return cudaLaunchKernel(kernel, dim3(1), dim3(1), arguments, 0, stream);
}

#else

constexpr bool has_batched_copies = false;

inline cudaError_t copy_batch(void* const* /*to*/, const void* const* /*from*/, const std::size_t* /*bytes*/,
                              std::size_t /*count*/, cudaStream_t /*stream*/) {
  return cudaErrorNotSupported;
}

inline cudaError_t prefetch(const void* memory, std::size_t bytes, cudaMemLocation to, cudaStream_t stream) {
  return cudaMemPrefetchAsync(memory, bytes, to.type == cudaMemLocationTypeDevice ? to.id : cudaCpuDeviceId,
                              stream);
}

// The runtime has libraries only from 12.8 on.

template <class Function, class... Arguments>
cudaError_t call_driver(const char* name, unsigned version, Arguments... arguments) {
  void* address = nullptr;
  const cudaError_t status = driver_entry_point(name, &address, version);
  if (status != cudaSuccess) return status;
  if (address == nullptr) return cudaErrorCallRequiresNewerDriver;
  return static_cast<cudaError_t>(reinterpret_cast<Function>(address)(arguments...));
}

inline cudaError_t load_library(CUlibrary* made, const char* source) {
  return call_driver<PFN_cuLibraryLoadData_v12000>("cuLibraryLoadData", 12000, made, source, nullptr, nullptr,
                                                   0U, nullptr, nullptr, 0U);
}

inline cudaError_t find_kernel(CUkernel* found, CUlibrary library, const char* name) {
  return call_driver<PFN_cuLibraryGetKernel_v12000>("cuLibraryGetKernel", 12000, found, library, name);
}

inline cudaError_t load_kernel(CUkernel kernel) {
  CUfunction unused = nullptr;
  return call_driver<PFN_cuKernelGetFunction_v12000>("cuKernelGetFunction", 12000, &unused, kernel);
}

inline cudaError_t launch_one_thread(CUkernel kernel, void** arguments, cudaStream_t stream) {
  // The driver takes a kernel in place of a function, and then finds the context from the stream.
  return call_driver<PFN_cuLaunchKernel_v4000>("cuLaunchKernel", 4000, reinterpret_cast<CUfunction>(kernel), 1U,
                                               1U, 1U, 1U, 1U, 1U, 0U, stream, arguments, nullptr);
}

#endif

}  // namespace tasuki::detail::cuda::compat
