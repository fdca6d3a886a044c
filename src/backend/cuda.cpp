#include <nvtx3/nvToolsExt.h>

#include <algorithm>
#include <mutex>
#include <vector>

#include "backend/backend.hpp"
#include "backend/cuda_context.hpp"
#include "backend/cuda_graphs.hpp"
#include "backend/cuda_kernels.hpp"
#include "base/failure.hpp"
#include "base/scope_exit.hpp"
#include "base/sync.hpp"
#include "base/text.hpp"

namespace tasuki::detail {
namespace {

using cuda::capture_safe_scope;
using cuda::check;
using cuda::context_scope;

cudaStream_t native(stream_id id) { return reinterpret_cast<cudaStream_t>(id); }
cudaEvent_t native(event_id id) { return reinterpret_cast<cudaEvent_t>(id); }

bool was_granted(cudaError_t status) {
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    return false;
  }
  check(status, "allocating memory");
  return true;
}

class cuda_backend final : public backend {
 public:
  explicit cuda_backend(int device) : context_(device) {}
  cuda_backend(const cuda_backend&) = delete;
  cuda_backend& operator=(const cuda_backend&) = delete;

  // Nothing can be done about an error here, and after a fault every call gives one.
  ~cuda_backend() override {
    const capture_safe_scope scope(context_);
    for (cudaEvent_t event : events_) cudaEventDestroy(event);
    for (cudaStream_t stream : streams_) cudaStreamDestroy(stream);
    if (pool_ != nullptr) cudaMemPoolDestroy(pool_);
    cudaGetLastError();
  }

  /// Apart from the constructor, so that the destructor cleans up after a failure.
  void start() {
    const capture_safe_scope scope(context_);
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, context_.device), "cudaGetDeviceProperties");
    info_ = {backend_kind::cuda, properties.name, properties.totalGlobalMem,
             properties.concurrentManagedAccess != 0};
    check(cudaDeviceGetStreamPriorityRange(nullptr, &urgent_priority_), "cudaDeviceGetStreamPriorityRange");
    pool_stream_ = native(create_stream(priority::urgent));
    if (properties.memoryPoolsSupported != 0) {
      cudaMemPoolProps pool{};
      pool.allocType = cudaMemAllocationTypePinned;
      pool.location = {cudaMemLocationTypeDevice, context_.device};
      check(cudaMemPoolCreate(&pool_, &pool), "cudaMemPoolCreate");
    }
    kernels_.load();
  }

  [[nodiscard]] device_info info() const override { return info_; }

  stream_id create_stream(priority level) override {
    const capture_safe_scope scope(context_);
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking,
                                       level == priority::urgent ? urgent_priority_ : 0),
          "cudaStreamCreateWithPriority");
    const std::lock_guard lock(guard_);
    return reinterpret_cast<stream_id>(streams_.emplace_back(stream));
  }

  event_id create_event() override {
    const capture_safe_scope scope(context_);
    cudaEvent_t event = nullptr;
    check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "cudaEventCreateWithFlags");
    const std::lock_guard lock(guard_);
    return reinterpret_cast<event_id>(events_.emplace_back(event));
  }

  [[gnu::hot]] void record(event_id event, stream_id stream) override {
    // The stream names the context, so looking at the current one is needed only by a thread that has none.
    if (context_.calls.record_event(native(event), native(stream)) == CUDA_SUCCESS) return;
    const context_scope scope(context_);
    check(context_.calls.record_event(native(event), native(stream)), "cuEventRecord");
  }

  void wait(stream_id stream, event_id event) override {
    const context_scope scope(context_);
    check(cudaStreamWaitEvent(native(stream), native(event), cudaEventWaitDefault), "cudaStreamWaitEvent");
  }

  bool has_happened(event_id event) override {
    const capture_safe_scope scope(context_);
    const cudaError_t status = cudaEventQuery(native(event));
    if (status == cudaErrorNotReady) return false;
    check(status, "cudaEventQuery");
    return true;
  }

  void drain(stream_id stream) override {
    const capture_safe_scope scope(context_);
    check(cudaStreamSynchronize(native(stream)), "cudaStreamSynchronize");
  }

  void* allocate(memory_kind kind, std::size_t bytes) override {
    const capture_safe_scope scope(context_);
    void* memory = nullptr;
    return was_granted(allocate_into(memory, kind, bytes)) ? memory : nullptr;
  }

  void release(memory_kind kind, void* memory, std::size_t /*bytes*/) noexcept override {
    const capture_safe_scope scope(context_);
    may_unmap();
    cudaError_t status = cudaSuccess;
    if (kind == memory_kind::pinned) {
      status = cudaFreeHost(memory);
    } else if (kind == memory_kind::managed || pool_ == nullptr) {
      status = cudaFree(memory);
    } else {
      status = cudaFreeAsync(memory, pool_stream_);
      // The pool's release threshold is zero, so this hands the memory back to the device.
      if (status == cudaSuccess) status = cudaStreamSynchronize(pool_stream_);
    }
    if (status != cudaSuccess) cudaGetLastError();
  }

  void copy(stream_id stream, void* to, const void* from, std::size_t bytes, side destination) override {
    const context_scope scope(context_);
    const auto direction = destination == side::device ? cudaMemcpyHostToDevice : cudaMemcpyDeviceToHost;
    check(cudaMemcpyAsync(to, from, bytes, direction, native(stream)), "cudaMemcpyAsync");
  }

  void copy_all(stream_id stream, std::span<const copy_order> copies, side /*destination*/) override {
    const capture_safe_scope scope(context_);
    std::vector<void*> to(copies.size());
    std::vector<const void*> from(copies.size());
    std::vector<std::size_t> bytes(copies.size());
    std::ranges::transform(copies, to.begin(), &copy_order::to);
    std::ranges::transform(copies, from.begin(), &copy_order::from);
    std::ranges::transform(copies, bytes.begin(), &copy_order::bytes);
    cudaMemcpyAttributes attributes{};
    attributes.srcAccessOrder = cudaMemcpySrcAccessOrderStream;
    std::size_t first = 0;
    check(cudaMemcpyBatchAsync(to.data(), from.data(), bytes.data(), copies.size(), &attributes, &first, 1,
                               native(stream)),
          "cudaMemcpyBatchAsync");
  }

  bool download_by_kernel(stream_id stream, std::span<const copy_order> pieces, end_signal signal) override {
    const context_scope scope(context_);
    // Urgent, so that on a full device it waits for one block of another kernel and not for all of them.
    return kernels_.try_copy(native(stream), pieces, signal, urgent_priority_);
  }

  void fill(stream_id stream, void* device_memory, std::uint8_t value, std::size_t bytes) override {
    const context_scope scope(context_);
    check(cudaMemsetAsync(device_memory, value, bytes, native(stream)), "cudaMemsetAsync");
  }

  bool pin(void* memory, std::size_t bytes) override {
    const capture_safe_scope scope(context_);
    return was_granted(cudaHostRegister(memory, bytes, cudaHostRegisterMapped));
  }

  void unpin(void* memory) noexcept override {
    const capture_safe_scope scope(context_);
    if (cudaHostUnregister(memory) != cudaSuccess) cudaGetLastError();
  }

  void halt() noexcept override { halted_ = true; }

  bool may_unmap() noexcept override {
    const capture_safe_scope scope(context_);
    if (halted_.load() && cudaDeviceSynchronize() != cudaSuccess) cudaGetLastError();
    return true;
  }

  void stall(stream_id stream, std::chrono::nanoseconds time) override {
    const capture_safe_scope scope(context_);
    kernels_.stall(native(stream), time);
  }

  void prefetch(stream_id stream, void* managed_memory, std::size_t bytes, side destination) override {
    const capture_safe_scope scope(context_);
    const cudaMemLocation location{
        destination == side::device ? cudaMemLocationTypeDevice : cudaMemLocationTypeHost, context_.device};
    check(cudaMemPrefetchAsync(managed_memory, bytes, location, 0, native(stream)), "cudaMemPrefetchAsync");
  }

  [[gnu::hot]] body_entry enter_body(stream_id /*stream*/, last_error_reader last_error) override {
    CUcontext callers = context_.enter();
    cuda::take_last_error(last_error);  // whatever this thread left there earlier is not this job's
    return {backend_kind::cuda, callers};
  }

  [[gnu::hot]] void leave_body(body_entry entered, last_error_reader last_error, bool body_threw) override {
    const scope_exit restore([&] { context_.leave(static_cast<CUcontext>(entered.callers_context)); });
    const cudaError_t status = cuda::take_last_error(last_error);
    if (!body_threw) check(status, "a CUDA call or kernel launch in the body");
  }

  graph_ptr capture(stream_id stream, const body& work) override {
    return cuda::capture(context_, native(stream), work);
  }
  graph_ptr instantiate(const device_graph& captured) override { return cuda::instantiate(context_, captured); }
  bool update(device_graph& executable, const device_graph& captured) override {
    return cuda::update(context_, executable, captured);
  }
  bool replay(stream_id stream, const device_graph& executable) override {
    return cuda::replay(context_, native(stream), executable);
  }

  stream_id foreign_stream(void* handle) override {
    const capture_safe_scope scope(context_);
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    if (!cuda::succeeded(cudaStreamIsCapturing(static_cast<cudaStream_t>(handle), &status),
                         "cudaStreamIsCapturing") ||
        status != cudaStreamCaptureStatusNone) {
      throw failure(errc::invalid_argument, "the stream is being captured, or is no stream");
    }
    return static_cast<stream_id>(handle);
  }

  event_id foreign_event(void* handle) override {
    if (handle == nullptr) throw failure(errc::invalid_argument, "the event is null");
    // Waiting for a captured event would draw our stream into that capture.
    const capture_safe_scope scope(context_);
    const cudaError_t status = cudaEventQuery(static_cast<cudaEvent_t>(handle));
    if (status != cudaErrorNotReady && !cuda::succeeded(status, "cudaEventQuery")) {
      throw failure(errc::invalid_argument, "the event was recorded in a capture, or is no event");
    }
    return static_cast<event_id>(handle);
  }

  void check_foreign_memory(memory_kind kind, const void* memory) override {
    const capture_safe_scope scope(context_);
    cudaPointerAttributes found{};
    cuda::succeeded(cudaPointerGetAttributes(&found, memory), "cudaPointerGetAttributes");
    const auto expect = [](bool holds, const std::string& what) {
      if (!holds)
        throw failure(errc::invalid_argument, "the memory is not " + what + ", as its placement says");
    };
    if (kind == memory_kind::managed) return expect(found.type == cudaMemoryTypeManaged, "managed");
    if (kind == memory_kind::pinned) {
      return expect(found.type == cudaMemoryTypeHost && found.devicePointer == memory,
                    "pinned and mapped at the same address");
    }
    expect(found.type == cudaMemoryTypeDevice && found.device == context_.device,
           concat("on device ", context_.device));
  }

  void preload(const void* kernel, kernel_finder find, bool whole_module) override {
    const capture_safe_scope scope(context_);
    const cuda::driver& driver = context_.calls;
    void* found = nullptr;
    check(static_cast<cudaError_t>(find(&found, kernel)), "cudaGetFuncBySymbol");
    std::vector<CUfunction> functions{static_cast<CUfunction>(found)};
    if (whole_module) {
      CUmodule module = nullptr;
      unsigned count = 0;
      check(driver.module_of(&module, functions.front()), "cuFuncGetModule");
      check(driver.count_functions(&count, module), "cuModuleGetFunctionCount");
      functions.resize(count);
      check(driver.list_functions(functions.data(), count, module), "cuModuleEnumerateFunctions");
    }
    for (CUfunction function : functions) check(driver.load_function(function), "cuFuncLoad");
  }

  void begin_range(const std::string& name) noexcept override { nvtxRangePushA(name.c_str()); }
  void end_range() noexcept override { nvtxRangePop(); }

 private:
  cudaError_t allocate_into(void*& memory, memory_kind kind, std::size_t bytes) {
    if (kind == memory_kind::pinned) return cudaHostAlloc(&memory, bytes, cudaHostAllocMapped);
    if (kind == memory_kind::managed) return cudaMallocManaged(&memory, bytes, cudaMemAttachGlobal);
    if (pool_ == nullptr) return cudaMalloc(&memory, bytes);
    // Unlike cudaMalloc and cudaFree, a stream-ordered pool stalls no other thread. Its stream carries no work,
    // so the wait that makes the memory usable everywhere is short.
    const cudaError_t status = cudaMallocFromPoolAsync(&memory, bytes, pool_, pool_stream_);
    return status == cudaSuccess ? cudaStreamSynchronize(pool_stream_) : status;
  }

  cuda::context context_;
  device_info info_;
  int urgent_priority_ = 0;
  cudaMemPool_t pool_ = nullptr;
  cudaStream_t pool_stream_ = nullptr;
  cuda::own_kernels kernels_;
  std::atomic<bool> halted_{false};
  mutex guard_;
  std::vector<cudaStream_t> streams_;
  std::vector<cudaEvent_t> events_;
};

/// A driver that is too old also gives "insufficient driver", but then a GPU is present and failing.
bool means_no_gpu(cudaError_t status) {
  int driver_version = 0;
  cudaDriverGetVersion(&driver_version);
  return status == cudaErrorNoDevice || status == cudaErrorStubLibrary ||
         (status == cudaErrorInsufficientDriver && driver_version == 0);
}

}  // namespace

std::unique_ptr<backend> make_cuda_backend(int device, std::string& absent) {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status != cudaSuccess && means_no_gpu(status)) {
    cudaGetLastError();
    absent = status == cudaErrorNoDevice ? "the driver finds no device" : "no NVIDIA driver is installed";
    return nullptr;
  }
  check(status, "cudaGetDeviceCount");
  if (device >= count) {
    throw failure(errc::invalid_argument, concat("device ", device, " does not exist: CUDA finds ", count));
  }
  auto made = std::make_unique<cuda_backend>(device);
  made->start();
  return made;
}

}  // namespace tasuki::detail
