// A stand-in for both the driver and the Sanitizer library, with what host_cases.cpp and the agent need for
// copies. Its callbacks come in the order of the real ones. It copies nothing.

#include <sys/mman.h>

#include <cstdint>
#include <cstdlib>
#include <functional>
#include <map>

#include "agent/parameters.hpp"

namespace {

Sanitizer_CallbackFunc subscriber = nullptr;
std::map<void*, std::size_t> registered;
char the_context;

template <class Data>
void tell(Sanitizer_CallbackDomain domain, Sanitizer_CallbackId id, const Data& data) {
  if (subscriber != nullptr) subscriber(nullptr, domain, id, &data);
}

CUresult call(const char* name, const std::function<void()>& within, const void* parameters = nullptr) {
  const CUresult result = CUDA_SUCCESS;
  Sanitizer_CallbackData data{
      SANITIZER_API_ENTER, name, parameters, &result, nullptr, reinterpret_cast<CUcontext>(&the_context)};
  tell(SANITIZER_CB_DOMAIN_DRIVER_API, 0, data);
  within();
  data.callbackSite = SANITIZER_API_EXIT;
  tell(SANITIZER_CB_DOMAIN_DRIVER_API, 0, data);
  return result;
}

CUresult memory_call(const char* name, Sanitizer_CallbackId id, void* address, std::size_t bytes) {
  Sanitizer_ResourceMemoryData memory{};
  memory.address = reinterpret_cast<std::uint64_t>(address);
  memory.size = bytes;
  memory.permissions = SANITIZER_MEMORY_PERMISSION_ALL;
  return call(name, [&] { tell(SANITIZER_CB_DOMAIN_RESOURCE, id, memory); });
}

CUresult copy_call(const char* name, std::uint64_t to, std::uint64_t from, std::size_t bytes, CUstream stream,
                   Sanitizer_MemcpyDirection direction) {
  Sanitizer_MemcpyData copy{};
  copy.dstAddress = to;
  copy.srcAddress = from;
  copy.size = copy.width = bytes;
  copy.height = copy.depth = copy.isAsync = 1;
  copy.direction = direction;
  copy.apiStream = stream;
  return call(name, [&] { tell(SANITIZER_CB_DOMAIN_MEMCPY, SANITIZER_CBID_MEMCPY_STARTING, copy); });
}

void* map_pages(std::size_t bytes) {
  return mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

bool is_set(const char* variable) { return std::getenv(variable) != nullptr; }  // NOLINT(concurrency-mt-unsafe)

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

SanitizerResult sanitizerSubscribe(Sanitizer_SubscriberHandle* /*made*/, Sanitizer_CallbackFunc callback,
                                   void* /*data*/) {
  if (is_set("FAKE_OTHER_SUBSCRIBER")) return SANITIZER_ERROR_MAX_LIMIT_REACHED;
  subscriber = callback;
  return SANITIZER_SUCCESS;
}

SanitizerResult sanitizerEnableDomain(uint32_t, Sanitizer_SubscriberHandle, Sanitizer_CallbackDomain) {
  return SANITIZER_SUCCESS;
}

SanitizerResult sanitizerGetStreamHandle(CUcontext, CUstream, Sanitizer_StreamHandle*) {
  return SANITIZER_SUCCESS;
}
SanitizerResult sanitizerAlloc(CUcontext, void**, std::size_t) { return SANITIZER_ERROR_OUT_OF_MEMORY; }
CUresult cuStreamDestroy(CUstream) { return CUDA_SUCCESS; }

CUresult cuInit(unsigned) { return is_set("FAKE_NO_DEVICE") ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS; }
CUresult cuCtxSetCurrent(CUcontext) { return CUDA_SUCCESS; }
CUresult cuCtxGetDevice(CUdevice*) { return CUDA_SUCCESS; }
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode*) { return CUDA_SUCCESS; }

CUresult cuDevicePrimaryCtxRetain(CUcontext*, CUdevice) {
  tell(SANITIZER_CB_DOMAIN_RESOURCE, SANITIZER_CBID_RESOURCE_CONTEXT_CREATION_STARTING,
       Sanitizer_ResourceContextData{});
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream* made, unsigned flags) {
  *made = reinterpret_cast<CUstream>(new unsigned(flags));
  return call("cuStreamCreate", [&] {
    tell(SANITIZER_CB_DOMAIN_RESOURCE, SANITIZER_CBID_RESOURCE_STREAM_CREATED,
         Sanitizer_ResourceStreamData{nullptr, *made, nullptr});
  });
}

CUresult cuStreamGetFlags(CUstream stream, unsigned* flags) {
  *flags = *reinterpret_cast<unsigned*>(stream);
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
  const cuStreamSynchronize_params given{stream};
  return call("cuStreamSynchronize", [] {}, &given);
}

CUresult cuStreamIsCapturing(CUstream, CUstreamCaptureStatus*) { return CUDA_SUCCESS; }

/// Its streams are always idle, so the function runs at once.
CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* data) {
  const cuLaunchHostFunc_params given{stream, function, data};
  return call("cuLaunchHostFunc", [&] { function(data); }, &given);
}

CUresult cuMemAlloc(CUdeviceptr* made, std::size_t bytes) {
  void* const pages = map_pages(bytes);
  *made = reinterpret_cast<CUdeviceptr>(pages);
  return memory_call("cuMemAlloc_v2", SANITIZER_CBID_RESOURCE_DEVICE_MEMORY_ALLOC, pages, bytes);
}

CUresult cuMemHostAlloc(void** made, std::size_t bytes, unsigned) {
  *made = map_pages(bytes);
  return memory_call("cuMemHostAlloc", SANITIZER_CBID_RESOURCE_HOST_MEMORY_ALLOC, *made, bytes);
}

CUresult cuMemHostRegister(void* address, std::size_t bytes, unsigned) {
  registered[address] = bytes;
  return memory_call("cuMemHostRegister_v2", SANITIZER_CBID_RESOURCE_HOST_MEMORY_ALLOC, address, bytes);
}

CUresult cuMemHostUnregister(void* address) {
  return memory_call("cuMemHostUnregister", SANITIZER_CBID_RESOURCE_HOST_MEMORY_FREE, address,
                     registered.at(address));
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, std::size_t bytes, CUstream stream) {
  return copy_call("cuMemcpyHtoDAsync_v2", to, reinterpret_cast<std::uint64_t>(from), bytes, stream,
                   SANITIZER_MEMCPY_DIRECTION_HOST_TO_DEVICE);
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, std::size_t bytes, CUstream stream) {
  return copy_call("cuMemcpyDtoHAsync_v2", reinterpret_cast<std::uint64_t>(to), from, bytes, stream,
                   SANITIZER_MEMCPY_DIRECTION_DEVICE_TO_HOST);
}

// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
