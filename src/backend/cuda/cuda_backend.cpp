#include <nvtx3/nvToolsExt.h>

#include <algorithm>
#include <mutex>
#include <optional>
#include <vector>

#include "backend/backend.hpp"
#include "backend/cuda/compat.hpp"
#include "backend/cuda/cuda_body.hpp"
#include "backend/cuda/cuda_context.hpp"
#include "backend/cuda/cuda_graphs.hpp"
#include "backend/cuda/cuda_kernels.hpp"
#include "backend/cuda/cuda_memory.hpp"
#include "backend/cuda/cuda_pages.hpp"
#include "backend/cuda/cuda_partition.hpp"
#include "base/failure.hpp"
#include "base/text.hpp"
#include "hooks/intercept.hpp"
#include "sync/locks.hpp"
#include "sync/process.hpp"

namespace tasuki::detail {
namespace {

using cuda::capture_safe_scope;
using cuda::check;
using cuda::context_scope;

cudaStream_t native(stream_id id) { return reinterpret_cast<cudaStream_t>(id); }
cudaEvent_t native(event_id id) { return reinterpret_cast<cudaEvent_t>(id); }

/// A body may be waiting for the thread that resets the device, and that must not become a deadlock.
constexpr std::chrono::seconds longest_wait_for_bodies(10);

class cuda_backend final : public backend, hooks::device_user {
 public:
  explicit cuda_backend(int device) : context_(device) {
    const std::lock_guard between_resets(hooks::shared->resetting);
    const std::lock_guard lock(hooks::shared->guard);
    hooks::shared->users.push_back(this);
  }
  cuda_backend(const cuda_backend&) = delete;
  cuda_backend& operator=(const cuda_backend&) = delete;

  ~cuda_backend() override {
    cuda::call_quietly(context_, [&] {
      for (cudaEvent_t event : events_) cudaEventDestroy(event);
      for (cudaStream_t stream : streams_) cudaStreamDestroy(stream);
      if (ordinary_) ordinary_->end();
      if (graphs_allocate_.load()) cudaDeviceGraphMemTrim(context_.device);
      return cudaGetLastError();
    });
    {
      const std::lock_guard lock(hooks::shared->guard);
      std::erase(hooks::shared->users, static_cast<device_user*>(this));
    }
    const std::lock_guard unless_prepared_now(preparing);
  }

  /// Apart from the constructor, so that the destructor cleans up after a failure.
  void start() {
    const capture_safe_scope scope(context_);
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, context_.device), "cudaGetDeviceProperties");
    info_ = {.kind = backend_kind::cuda,
             .name = properties.name,
             .memory_bytes = properties.totalGlobalMem,
             .concurrent_managed_access = properties.concurrentManagedAccess != 0,
             .shares_host_memory = properties.integrated != 0,
             .pins_in_place =
                 properties.hostRegisterSupported != 0 && properties.canUseHostPointerForRegisteredMem != 0};
    check(cudaDeviceGetStreamPriorityRange(nullptr, &urgent_priority_), "cudaDeviceGetStreamPriorityRange");
    idle_stream_ = native(create_stream(priority::urgent));
    memory_.start(info_.pins_in_place);
    pages_.start(info_);
    kernels_.load();
  }

  [[nodiscard]] device_info info() const override { return info_; }

  void reserve_multiprocessors(unsigned count) override {
    const capture_safe_scope scope(context_);
    info_.reserved_multiprocessors = ordinary_.emplace(context_, count).reserved();
  }

  stream_id create_stream(priority level) override {
    const capture_safe_scope scope(context_);
    if (ordinary_ && level == priority::normal) return reinterpret_cast<stream_id>(ordinary_->create_stream());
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
    const cuda::context_use used(context_);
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

  void probe() override {
    const capture_safe_scope scope(context_);
    const cudaError_t status = cudaStreamQuery(idle_stream_);
    if (status != cudaErrorNotReady) cuda::succeeded(status, "cudaStreamQuery");
  }

  void on_reset(const std::function<void(const failure&)>& handler) override {
    const std::lock_guard lock(preparing);
    on_reset_ = handler;
  }

  void* allocate(memory_kind kind, std::size_t bytes) override { return memory_.allocate(kind, bytes); }

  void release(memory_kind kind, void* memory, std::size_t bytes) noexcept override {
    may_unmap();
    memory_.release(kind, memory, bytes);
  }

  void* reserve(memory_kind /*kind*/, std::size_t bytes) override { return pages_.reserve(bytes); }
  void unreserve(memory_kind /*kind*/, void* base, std::size_t bytes) noexcept override {
    pages_.unreserve(base, bytes);
  }
  bool map(memory_kind kind, void* at, std::size_t bytes) override { return pages_.map(kind, at, bytes); }

  std::size_t available(memory_kind kind) override {
    if (kind != memory_kind::device || info_.shares_host_memory)
      return SIZE_MAX;  // the host could drop its caches
    const capture_safe_scope scope(context_);
    std::size_t unused = 0;
    std::size_t all = 0;
    return cuda::succeeded(cudaMemGetInfo(&unused, &all), "cudaMemGetInfo") ? unused : SIZE_MAX;
  }

  void unmap(memory_kind /*kind*/, void* at, std::size_t /*bytes*/) noexcept override {
    may_unmap();
    pages_.unmap(at);
  }

  void share(const void* memory, std::size_t bytes, int device) override {
    pages_.share(memory, bytes, device);
  }

  void trim_graph_memory() noexcept override {
    cuda::call_quietly(context_, [&] { return cudaDeviceGraphMemTrim(context_.device); });
  }

  void copy_across(stream_id stream, const copy_order& wanted, std::optional<int> from_device) override {
    const context_scope scope(context_);
    const auto [to, from, bytes] = wanted;
    if (from_device && memory_.is_on_device(to)) {
      check(cudaMemcpyPeerAsync(to, context_.device, from, *from_device, bytes, native(stream)),
            "cudaMemcpyPeerAsync");
    } else {
      check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, native(stream)), "cudaMemcpyAsync");
    }
  }

  void copy(stream_id stream, void* to, const void* from, std::size_t bytes, side destination) override {
    const context_scope scope(context_);
    const auto direction = destination == side::device ? cudaMemcpyHostToDevice : cudaMemcpyDeviceToHost;
    check(cudaMemcpyAsync(to, from, bytes, direction, native(stream)), "cudaMemcpyAsync");
  }

  void copy_all(stream_id stream, std::span<const copy_order> copies, side destination) override {
    // Driver 580 crashes on a batch of copies in a green context.
    if (!cuda::compat::has_batched_copies || ordinary_) {
      for (const copy_order& each : copies) copy(stream, each.to, each.from, each.bytes, destination);
      return;
    }
    const capture_safe_scope scope(context_);
    std::vector<void*> to(copies.size());
    std::vector<const void*> from(copies.size());
    std::vector<std::size_t> bytes(copies.size());
    std::ranges::transform(copies, to.begin(), &copy_order::to);
    std::ranges::transform(copies, from.begin(), &copy_order::from);
    std::ranges::transform(copies, bytes.begin(), &copy_order::bytes);
    check(cuda::compat::copy_batch(to.data(), from.data(), bytes.data(), copies.size(), native(stream)),
          "cudaMemcpyBatchAsync");
  }

  void fill(stream_id stream, void* device_memory, std::uint8_t value, std::size_t bytes) override {
    const context_scope scope(context_);
    check(cudaMemsetAsync(device_memory, value, bytes, native(stream)), "cudaMemsetAsync");
  }

  bool pin(void* memory, std::size_t bytes) override { return memory_.pin(memory, bytes); }
  void unpin(void* memory) noexcept override { memory_.unpin(memory); }

  void halt() noexcept override { halted_ = true; }

  bool may_unmap() noexcept override {
    if (!halted_.load()) return true;
    cuda::call_quietly(context_, [&] {
      if (ordinary_) ordinary_->drain();
      return cudaDeviceSynchronize();
    });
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
    check(cuda::compat::prefetch(managed_memory, bytes, location, native(stream)), "cudaMemPrefetchAsync");
  }

  [[gnu::hot]] void run(stream_id stream, const body& work) override {
    cuda::running_body(context_, native(stream)).run(work);
  }

  capture_result capture(stream_id /*stream*/, const body& work) override {
    return cuda::running_body::current().capture(work);
  }
  bool leave_capture(stream_id /*stream*/) override { return cuda::running_body::current().leave_capture(); }
  graph_ptr instantiate(const device_graph& captured) override {
    if (captured.own_bytes != 0) graphs_allocate_ = true;
    return cuda::instantiate(context_, captured);
  }
  bool replay(stream_id stream, const device_graph& executable) override {
    return cuda::replay(context_, native(stream), executable);
  }

  stream_id foreign_stream(void* handle) override {
    if (hooks::is_default(handle) && context_.has_rival_current()) {
      throw failure(errc::invalid_argument,
                    "this thread is in a CUDA context of its own, whose default stream the runtime cannot "
                    "follow: name a stream that was created in that context");
    }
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

  void check_foreign_memory(memory_kind kind, const void* memory, std::size_t bytes) override {
    memory_.check_foreign(kind, memory, bytes);
  }
  bool knows_memory(const void* address) override { return memory_.is_known(address); }

  void preload(const void* kernel, kernel_finder find, bool whole_module) override {
    const capture_safe_scope scope(context_);
    void* found = nullptr;
    check(static_cast<cudaError_t>(find(&found, kernel)), "cudaGetFuncBySymbol");
    cuda::load_ahead(static_cast<CUfunction>(found), whole_module);
  }

  void begin_range(const std::string& name) noexcept override { nvtxRangePushA(name.c_str()); }
  void end_range() noexcept override { nvtxRangePop(); }

 private:
  bool prepare_for_reset(int device) override {
    if (device != context_.device || process::forked()) return true;
    const no_cancellation uncancellable;
    context_.close();
    if (on_reset_) on_reset_(cuda::context::reset_failure());
    const time_point end = clock::now() + longest_wait_for_bodies;
    while (context_.in_use()) {
      if (clock::now() > end) return false;
      sleep_for(std::chrono::microseconds(50));
    }
    if (context_.was_replaced()) return true;
    if (ordinary_) ordinary_->end();
    pages_.unmap_device();
    return true;
  }

  cuda::context context_;
  cuda::memory memory_{context_};
  cuda::pages pages_{context_};
  std::optional<cuda::partition> ordinary_;
  device_info info_;
  int urgent_priority_ = 0;
  cudaStream_t idle_stream_ = nullptr;
  std::function<void(const failure&)> on_reset_;  // under `preparing`
  cuda::own_kernels kernels_;
  std::atomic<bool> halted_{false};
  std::atomic<bool> graphs_allocate_{false};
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
