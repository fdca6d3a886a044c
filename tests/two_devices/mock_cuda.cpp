#include "mock_cuda.hpp"

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <sys/mman.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <string_view>
#include <utility>

struct CUctx_st {  // NOLINT(readability-identifier-naming): what CUcontext points to
  int device;
  std::set<std::string> calls{};
  std::atomic<unsigned long long> id{1};
};

namespace {

constexpr int highest_priority = -5;

struct allocation {
  CUdeviceptr start;
  int device;
};

struct machine {
  std::mutex guard;
  std::array<CUctx_st, 2> contexts{{{0}, {1}}};
  CUctx_st users_own{0};
  std::map<CUdeviceptr, allocation> memory;  // by end
  std::atomic<int> captures{0};
  std::atomic<CUcontext> stalled{nullptr};
  std::atomic<bool> fails_query{false};
  std::atomic<bool> refuses_load{false};
};

/// Never destroyed, because the library's threads may make calls during exit.
machine& the_machine() {
  static auto* const made = new machine;
  return *made;
}

thread_local CUcontext current = nullptr;
thread_local cudaError_t last_error = cudaSuccess;
thread_local std::vector<std::string> trail;
thread_local CUstream captured = nullptr;

void note(CUctx_st& used, std::string_view name) {
  const std::lock_guard lock(the_machine().guard);
  used.calls.emplace(name);
}

/// Like the CUDA runtime, it gives a thread that has no context that of device 0.
cudaError_t use_context(const char* name = __builtin_FUNCTION()) {
  if (current == nullptr) current = the_machine().contexts.data();
  note(*current, name);
  return cudaSuccess;
}

cudaError_t enqueue(const std::string& what, cudaStream_t stream, const char* name = __builtin_FUNCTION()) {
  const bool legacy = stream == nullptr || stream == cudaStreamLegacy;
  const char* const named = stream == cudaStreamPerThread ? " per-thread" : " own";
  trail.push_back(what + (legacy ? " legacy" : named));
  return use_context(name);
}

/// Every handle is its context, so that a call can tell whose it is.
template <class Handle>
cudaError_t create(Handle* made, const char* name = __builtin_FUNCTION()) {
  use_context(name);
  *made = reinterpret_cast<Handle>(current);
  return cudaSuccess;
}

cudaError_t allocate(void** memory, std::size_t bytes, const char* name = __builtin_FUNCTION()) {
  use_context(name);
  constexpr std::size_t page = 4096;
  *memory = std::aligned_alloc(page, (bytes + page - 1) / page * page);
  const std::lock_guard lock(the_machine().guard);
  const auto start = reinterpret_cast<CUdeviceptr>(*memory);
  the_machine().memory[start + bytes] = {start, current->device};
  return cudaSuccess;
}

cudaError_t release(void* memory, const char* name = __builtin_FUNCTION()) {
  {
    const std::lock_guard lock(the_machine().guard);
    the_machine().memory.erase(the_machine().memory.upper_bound(reinterpret_cast<CUdeviceptr>(memory)));
  }
  std::free(memory);
  return use_context(name);
}

/// With its end.
std::optional<std::pair<CUdeviceptr, allocation>> allocation_at(CUdeviceptr address) {
  const std::lock_guard lock(the_machine().guard);
  const auto found = the_machine().memory.upper_bound(address);
  if (found == the_machine().memory.end() || found->second.start > address) return std::nullopt;
  return *found;
}

CUresult pointer_attribute(void* value, CUpointer_attribute which, CUdeviceptr address) {
  const auto found = allocation_at(address);
  if (!found) return CUDA_ERROR_INVALID_VALUE;
  const CUdeviceptr start = found->second.start;
  *static_cast<CUdeviceptr*>(value) = which == CU_POINTER_ATTRIBUTE_RANGE_SIZE ? found->first - start : start;
  return CUDA_SUCCESS;
}

CUresult id_of_context(CUcontext asked, unsigned long long* id) {
  *id = asked->id;
  return CUDA_SUCCESS;
}

CUresult device_of_context(CUdevice* found) {
  *found = current->device;
  return CUDA_SUCCESS;
}

CUresult is_capturing(CUstream stream, CUstreamCaptureStatus* status) {
  *status =
      stream != nullptr && stream == captured ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  return CUDA_SUCCESS;
}

CUresult get_device(CUdevice* found, int ordinal) {
  *found = ordinal;
  return CUDA_SUCCESS;
}

CUresult retain_context(CUcontext* retained, CUdevice device) {
  *retained = &the_machine().contexts.at(static_cast<std::size_t>(device));
  note(**retained, "cuDevicePrimaryCtxRetain");
  return CUDA_SUCCESS;
}

CUresult get_context(CUcontext* found) {
  *found = current;
  return CUDA_SUCCESS;
}

CUresult set_context(CUcontext wanted) {
  current = wanted;
  return CUDA_SUCCESS;
}

CUresult launch_graph(CUgraphExec, CUstream stream) {
  if (current == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  enqueue("graph", stream, "cuGraphLaunch");
  return CUDA_SUCCESS;
}
CUresult record_event(CUevent, CUstream stream) {
  if (current == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  note(stream != nullptr ? *reinterpret_cast<CUcontext>(stream) : *current, "cuEventRecord");
  return CUDA_SUCCESS;
}

// Virtual memory. A handle is its location, and only device 0 has the host's.

constexpr std::size_t page_bytes = 4096;
constexpr CUmemGenericAllocationHandle on_the_host = 2;

CUresult device_attribute(int* value, CUdevice_attribute which, CUdevice) {
  *value = which == CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED ? 1 : -1;
  return CUDA_SUCCESS;
}

CUresult page_size(std::size_t* bytes, const CUmemAllocationProp*, CUmemAllocationGranularity_flags) {
  *bytes = page_bytes;
  return CUDA_SUCCESS;
}

void* pointer_to(CUdeviceptr address) { return reinterpret_cast<void*>(address); }  // NOLINT(performance-*)

CUresult reserve_addresses(CUdeviceptr* base, std::size_t bytes, std::size_t, CUdeviceptr, unsigned long long) {
  *base = reinterpret_cast<CUdeviceptr>(mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  return CUDA_SUCCESS;
}

CUresult free_addresses(CUdeviceptr base, std::size_t bytes) {
  munmap(pointer_to(base), bytes);
  return CUDA_SUCCESS;
}

CUresult create_pages(CUmemGenericAllocationHandle* made, std::size_t, const CUmemAllocationProp* wanted,
                      unsigned long long) {
  if (wanted->location.type != CU_MEM_LOCATION_TYPE_DEVICE) {
    *made = on_the_host;
    return current->device == 0 ? CUDA_SUCCESS : CUDA_ERROR_NOT_SUPPORTED;
  }
  *made = static_cast<CUmemGenericAllocationHandle>(wanted->location.id);
  note(the_machine().contexts.at(*made), "cuMemCreate");
  return CUDA_SUCCESS;
}

CUresult release_pages(CUmemGenericAllocationHandle) { return CUDA_SUCCESS; }

CUresult map_pages(CUdeviceptr at, std::size_t bytes, std::size_t, CUmemGenericAllocationHandle pages,
                   unsigned long long) {
  mprotect(pointer_to(at), bytes, PROT_READ | PROT_WRITE);
  const std::lock_guard lock(the_machine().guard);
  the_machine().memory[at + bytes] = {at, static_cast<int>(pages)};
  return CUDA_SUCCESS;
}

CUresult unmap_pages(CUdeviceptr at, std::size_t bytes) {
  const int owner = allocation_at(at)->second.device;
  if (std::cmp_not_equal(owner, on_the_host))
    note(the_machine().contexts.at(static_cast<std::size_t>(owner)), "cuMemUnmap");
  const std::lock_guard lock(the_machine().guard);
  the_machine().memory.erase(at + bytes);
  mprotect(pointer_to(at), bytes, PROT_NONE);
  return CUDA_SUCCESS;
}

CUresult set_access(CUdeviceptr at, std::size_t, const CUmemAccessDesc* users, std::size_t) {
  const auto owner = static_cast<CUmemGenericAllocationHandle>(allocation_at(at)->second.device);
  const auto user = static_cast<std::size_t>(users->location.id);
  note(the_machine().contexts.at(user),
       owner == user || owner == on_the_host ? "cuMemSetAccess" : "access to a peer");
  return CUDA_SUCCESS;
}

// The library's own kernels, which a build with CUDA 12 reaches through the driver.

CUresult load_library(CUlibrary* made, const void*, CUjit_option*, void**, unsigned, CUlibraryOption*, void**,
                      unsigned) {
  if (the_machine().refuses_load.exchange(false)) return CUDA_ERROR_OUT_OF_MEMORY;
  return static_cast<CUresult>(create(made, "cuLibraryLoadData"));
}

CUresult find_kernel(CUkernel* found, CUlibrary, const char*) {
  return static_cast<CUresult>(create(found, "cuLibraryGetKernel"));
}

CUresult function_of(CUfunction* found, CUkernel) {
  return static_cast<CUresult>(create(found, "cuKernelGetFunction"));
}

CUresult launch_function(CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                         CUstream, void**, void**) {
  return static_cast<CUresult>(use_context("cuLaunchKernel"));
}

/// There are no kernels here, so nothing that deals with one can be reached.
[[noreturn]] void not_mocked() { std::abort(); }

/// As the oldest driver that a build can run on, which has no green contexts and cannot preload.
CUresult find_function(const char* name, void** address, int version, cuuint64_t,
                       CUdriverProcAddressQueryResult*) {
  constexpr int oldest_driver = 12000;
  const std::map<std::string_view, void*> known{
      {"cuDeviceGet", reinterpret_cast<void*>(get_device)},
      {"cuDevicePrimaryCtxRetain", reinterpret_cast<void*>(retain_context)},
      {"cuCtxGetCurrent", reinterpret_cast<void*>(get_context)},
      {"cuCtxSetCurrent", reinterpret_cast<void*>(set_context)},
      {"cuCtxGetId", reinterpret_cast<void*>(id_of_context)},
      {"cuCtxGetDevice", reinterpret_cast<void*>(device_of_context)},
      {"cuStreamIsCapturing", reinterpret_cast<void*>(is_capturing)},
      {"cuPointerGetAttribute", reinterpret_cast<void*>(pointer_attribute)},
      {"cuGraphLaunch", reinterpret_cast<void*>(launch_graph)},
      {"cuDeviceGetAttribute", reinterpret_cast<void*>(device_attribute)},
      {"cuMemGetAllocationGranularity", reinterpret_cast<void*>(page_size)},
      {"cuMemAddressReserve", reinterpret_cast<void*>(reserve_addresses)},
      {"cuMemAddressFree", reinterpret_cast<void*>(free_addresses)},
      {"cuMemCreate", reinterpret_cast<void*>(create_pages)},
      {"cuMemRelease", reinterpret_cast<void*>(release_pages)},
      {"cuMemMap", reinterpret_cast<void*>(map_pages)},
      {"cuMemUnmap", reinterpret_cast<void*>(unmap_pages)},
      {"cuMemSetAccess", reinterpret_cast<void*>(set_access)},
      {"cuEventRecord", reinterpret_cast<void*>(record_event)},
      {"cuLibraryLoadData", reinterpret_cast<void*>(load_library)},
      {"cuLibraryGetKernel", reinterpret_cast<void*>(find_kernel)},
      {"cuKernelGetFunction", reinterpret_cast<void*>(function_of)},
      {"cuLaunchKernel", reinterpret_cast<void*>(launch_function)}};
  *address = known.contains(name) ? known.at(name) : reinterpret_cast<void*>(not_mocked);
  if (version > oldest_driver) *address = nullptr;
  return CUDA_SUCCESS;
}

}  // namespace

namespace tasuki::testing::mock_cuda {

std::set<std::string> take_calls_on(int device) {
  const std::lock_guard lock(the_machine().guard);
  return std::exchange(the_machine().contexts.at(static_cast<std::size_t>(device)).calls, {});
}

std::optional<int> current_device() {
  return current != nullptr ? std::optional(current->device) : std::nullopt;
}

void make_current(std::optional<int> device) {
  current = device ? &the_machine().contexts.at(static_cast<std::size_t>(*device)) : nullptr;
}

void refuse_next_load() { the_machine().refuses_load = true; }

void make_own_context_current() { current = &the_machine().users_own; }

std::vector<std::string> take_trail() { return std::exchange(trail, {}); }

void set_last_error() { last_error = cudaErrorInvalidValue; }

void stall(std::optional<int> device) {
  the_machine().stalled = device ? &the_machine().contexts.at(static_cast<std::size_t>(*device)) : nullptr;
}

void fail_next_stream_query() { the_machine().fails_query = true; }

void reset_unseen(int device) { ++the_machine().contexts.at(static_cast<std::size_t>(device)).id; }

}  // namespace tasuki::testing::mock_cuda

// The linker takes these before the real ones.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }
const char* cudaGetErrorName(cudaError_t) { return "cudaErrorOfTheMock"; }
const char* cudaGetErrorString(cudaError_t) { return "an error of the mock"; }

cudaError_t cudaDriverGetVersion(int* version) {
  *version = CUDA_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = static_cast<int>(the_machine().contexts.size());
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  *properties = {};
  ("mock " + std::to_string(device)).copy(properties->name, sizeof properties->name);
  properties->totalGlobalMem = std::size_t{1} << 30;
  properties->hostRegisterSupported = properties->canUseHostPointerForRegisteredMem = device == 0 ? 1 : 0;
  properties->concurrentManagedAccess = 1;
  return cudaSuccess;
}

#if CUDART_VERSION >= 12050
cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** address, unsigned version,
                                             unsigned long long, cudaDriverEntryPointQueryResult*) {
  return static_cast<cudaError_t>(find_function(name, address, static_cast<int>(version), 0, nullptr));
}
#else
cudaError_t cudaGetDriverEntryPoint(const char* name, void** address, unsigned long long,
                                    cudaDriverEntryPointQueryResult*) {
  if (std::string_view(name) != "cuGetProcAddress") not_mocked();
  *address = reinterpret_cast<void*>(find_function);
  return cudaSuccess;
}
#endif

cudaError_t cudaDeviceGetStreamPriorityRange(int*, int* highest) {
  *highest = highest_priority;
  return use_context();
}
cudaError_t cudaDeviceSynchronize() {
  return the_machine().captures == 0 ? use_context() : cudaErrorStreamCaptureUnsupported;
}
cudaError_t cudaGetDevice(int* device) {
  *device = current != nullptr ? current->device : 0;
  return cudaSuccess;
}
cudaError_t cudaDeviceReset() {
  use_context();
  ++current->id;
  return cudaSuccess;
}
cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode*) { return use_context(); }

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* made, unsigned, int) { return create(made); }
cudaError_t cudaStreamDestroy(cudaStream_t) { return use_context(); }
cudaError_t cudaStreamIsCapturing(cudaStream_t, cudaStreamCaptureStatus*) { return use_context(); }
cudaError_t cudaStreamSynchronize(cudaStream_t) { return use_context(); }
cudaError_t cudaStreamQuery(cudaStream_t) {
  return the_machine().fails_query.exchange(false) ? cudaErrorIllegalAddress : use_context();
}
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t, unsigned) { return enqueue("wait", stream); }
cudaError_t cudaEventRecord(cudaEvent_t, cudaStream_t stream) { return enqueue("record", stream); }
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* made, unsigned) { return create(made); }
cudaError_t cudaEventDestroy(cudaEvent_t) { return use_context(); }
cudaError_t cudaEventQuery(cudaEvent_t event) {
  use_context();
  return the_machine().stalled.load() == reinterpret_cast<CUcontext>(event) ? cudaErrorNotReady : cudaSuccess;
}

cudaError_t cudaMalloc(void** memory, std::size_t bytes) { return allocate(memory, bytes); }
cudaError_t cudaMallocManaged(void** memory, std::size_t bytes, unsigned) { return allocate(memory, bytes); }
cudaError_t cudaHostAlloc(void** memory, std::size_t bytes, unsigned) { return allocate(memory, bytes); }
cudaError_t cudaFree(void* memory) { return release(memory); }
cudaError_t cudaFreeHost(void* memory) { return release(memory); }
cudaError_t cudaHostRegister(void*, std::size_t, unsigned) { return use_context(); }
cudaError_t cudaHostUnregister(void*) { return use_context(); }
cudaError_t cudaDeviceGraphMemTrim(int) { return use_context(); }

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* found, const void* memory) {
  use_context();
  const auto known = allocation_at(reinterpret_cast<CUdeviceptr>(memory));
  found->type = known ? cudaMemoryTypeDevice : cudaMemoryTypeUnregistered;
  if (known && std::cmp_equal(known->second.device, on_the_host)) found->type = cudaMemoryTypeHost;
  found->device = known ? known->second.device : 0;
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* to, int value, std::size_t bytes, cudaStream_t stream) {
  std::memset(to, value, bytes);
  return enqueue("fill", stream);
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind, cudaStream_t) {
  std::memcpy(to, from, bytes);
  return use_context();
}

cudaError_t cudaMemcpyPeerAsync(void* to, int to_device, const void* from, int from_device, std::size_t bytes,
                                cudaStream_t) {
  const auto device_at = [](const void* memory) {
    return allocation_at(reinterpret_cast<CUdeviceptr>(memory))->second.device;
  };
  if (device_at(to) != to_device || device_at(from) != from_device) return cudaErrorInvalidValue;
  std::memcpy(to, from, bytes);
  return use_context();
}

// Graphs are empty: a capture does its work at once, and a replay does none.
cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  ++the_machine().captures;
  captured = stream;
  return enqueue("begin", stream);
}
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* made) {
  --the_machine().captures;
  captured = nullptr;
  enqueue("end", stream);
  return create(made);
}
cudaError_t cudaGraphGetNodes(cudaGraph_t, cudaGraphNode_t*, std::size_t*) { return use_context(); }
cudaError_t cudaGraphMemcpyNodeGetParams(cudaGraphNode_t, cudaMemcpy3DParms*) { not_mocked(); }
cudaError_t cudaGraphMemsetNodeGetParams(cudaGraphNode_t, cudaMemsetParams*) { not_mocked(); }
cudaError_t cudaGraphMemAllocNodeGetParams(cudaGraphNode_t, cudaMemAllocNodeParams*) { not_mocked(); }
cudaError_t cudaGraphNodeGetType(cudaGraphNode_t, cudaGraphNodeType*) { not_mocked(); }
cudaError_t cudaGraphInstantiate(cudaGraphExec_t* made, cudaGraph_t, unsigned long long) {
  return create(made);
}
cudaError_t cudaGraphDestroy(cudaGraph_t) { return use_context(); }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t) { return use_context(); }

cudaError_t cudaLaunchKernel(const void*, dim3, dim3 block, void**, std::size_t, cudaStream_t) {
  return block.x <= 1024 ? use_context() : last_error = cudaErrorInvalidConfiguration;
}

#if CUDART_VERSION >= 13000
cudaError_t cudaMemPrefetchAsync(const void*, std::size_t, cudaMemLocation to, unsigned, cudaStream_t) {
  if (to.type == cudaMemLocationTypeDevice) {
    note(the_machine().contexts.at(static_cast<std::size_t>(to.id)), "cudaMemPrefetchAsync");
  }
  return use_context();
}

cudaError_t cudaMemcpyBatchAsync(void* const* to, const void* const* from, const std::size_t* bytes,
                                 std::size_t count, cudaMemcpyAttributes*, std::size_t*, std::size_t,
                                 cudaStream_t) {
  for (std::size_t i = 0; i != count; ++i) std::memcpy(to[i], from[i], bytes[i]);
  return use_context();
}

cudaError_t cudaLibraryLoadData(cudaLibrary_t* made, const void*, cudaJitOption*, void**, unsigned,
                                cudaLibraryOption*, void**, unsigned) {
  return static_cast<cudaError_t>(load_library(made, nullptr, nullptr, nullptr, 0, nullptr, nullptr, 0));
}
cudaError_t cudaLibraryGetKernel(cudaKernel_t* made, cudaLibrary_t, const char*) { return create(made); }
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes*, const void*) { return use_context(); }
#else
cudaError_t cudaMemPrefetchAsync(const void*, std::size_t, int to, cudaStream_t) {
  if (to != cudaCpuDeviceId)
    note(the_machine().contexts.at(static_cast<std::size_t>(to)), "cudaMemPrefetchAsync");
  return use_context();
}
#endif

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
