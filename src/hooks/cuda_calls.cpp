// The linker's --wrap sends a module's calls of these CUDA functions here. Each module has its own copy of this
// file, and `__real_NAME` is the function of that module's CUDA runtime.

#undef CUDA_API_PER_THREAD_DEFAULT_STREAM  // the names below must mean themselves
#define CUDA_ENABLE_DEPRECATED

#include <cuda_runtime_api.h>

#include <algorithm>
#include <boost/preprocessor/repetition/enum.hpp>
#include <boost/preprocessor/repetition/enum_params.hpp>
#include <chrono>
#include <thread>
#include <tuple>
#include <type_traits>

#include "hooks/intercept.hpp"

// What `<<<>>>` calls, unless an older nvcc makes it call `cudaLaunchKernel`. Only nvcc sees its declaration.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" cudaError_t __cudaLaunchKernel(cudaKernel_t, dim3, dim3, void**, std::size_t, cudaStream_t);

namespace tasuki::detail::hooks {
namespace {

/// A capture's body may be waiting for the thread that synchronises, and that must not become a deadlock.
constexpr std::chrono::seconds longest_wait_for_captures(10);

int take_last_error() { return cudaGetLastError(); }

cudaError_t as_status(int status) { return static_cast<cudaError_t>(status); }

/// Null for a function that takes none, and so uses the default stream.
template <class... Arguments>
cudaStream_t stream_among(const Arguments&... arguments) {
  cudaStream_t found = nullptr;
  const auto look_at = [&]<class Argument>(const Argument& each) {
    if constexpr (std::is_same_v<Argument, cudaStream_t>) {
      found = each;
    } else if constexpr (std::is_same_v<Argument, const cudaLaunchConfig_t*>) {
      if (each != nullptr) found = each->stream;
    }
  };
  (look_at(arguments), ...);
  return found;
}

// The ways of handling a call. Each takes what null means, the real function and its arguments.

template <call_kind Kind>
constexpr auto on_stream = [](null_means meaning, auto real, auto... arguments) {
  return as_status(intercept(stream_among(arguments...), meaning, Kind, take_last_error,
                             [&] { return real(arguments...); }));
};
constexpr auto work = on_stream<call_kind::work>;
constexpr auto blocking_copy = on_stream<call_kind::blocking_copy>;
constexpr auto other = on_stream<call_kind::other>;

constexpr auto streamless = [](null_means /*meaning*/, auto real, auto... arguments) {
  return as_status(reported(real(arguments...), call_kind::other, take_last_error));
};

constexpr auto record = [](null_means meaning, auto real, auto... arguments) {
  const cudaError_t status = work(meaning, real, arguments...);
  if (body* const running = current_body()) running->event_recorded();
  return status;
};

constexpr auto begin_capture = [](null_means meaning, auto real, cudaStream_t stream, auto... rest) {
  body* const running = current_body();
  if (running != nullptr && !running->leave_capture()) return cudaErrorStreamCaptureInvalidated;
  const cudaError_t status = streamless(meaning, real, stream, rest...);
  if (running != nullptr && status == cudaSuccess) running->capture_begun(resolved(stream, meaning));
  return status;
};

constexpr auto end_capture = [](null_means meaning, auto real, cudaStream_t stream, auto... rest) {
  if (body* const running = current_body()) running->capture_ended(resolved(stream, meaning));
  return streamless(meaning, real, stream, rest...);
};

constexpr auto synchronise_device = [](null_means meaning, auto real) {
  if (body* const running = current_body(); running != nullptr && !running->leave_capture())
    return cudaErrorStreamCaptureInvalidated;
  struct counted {
    counted() noexcept { ++shared->synchronisations; }
    ~counted() { --shared->synchronisations; }
  } const until_it_returns;
  const auto end = std::chrono::steady_clock::now() + longest_wait_for_captures;
  while (shared->captures.load() != 0 && std::chrono::steady_clock::now() < end)
    std::this_thread::sleep_for(std::chrono::microseconds(50));
  return streamless(meaning, real);
};

bool prepare_all_for_reset(int device) {
  std::unique_lock list(shared->guard);
  bool ready = true;
  for (device_user* each : std::vector(shared->users)) {
    if (std::ranges::count(shared->users, each) == 0) continue;
    std::unique_lock alive(each->preparing);
    list.unlock();
    ready = each->prepare_for_reset(device) && ready;
    alive.unlock();
    list.lock();
  }
  return ready;
}

constexpr auto reset_device = [](null_means /*meaning*/, auto real) {
  if (current_body() != nullptr)
    return as_status(reported(cudaErrorNotPermitted, call_kind::work, take_last_error));
  int device = 0;
  if (cudaGetDevice(&device) != cudaSuccess) return real();
  const std::lock_guard lock(shared->resetting);
  return prepare_all_for_reset(device) ? real() : cudaErrorNotPermitted;
};

template <class... Parameters>
std::tuple<Parameters...> parameters_of(cudaError_t (*)(Parameters...));

}  // namespace

extern "C" void __wrap_tasuki_needs_its_link_flags() {  // NOLINT(readability-identifier-naming)
  if (body* const running = current_body()) running->module_entered(take_last_error);
}

#define TASUKI_PARAMETER(z, index, name) std::tuple_element_t<index, decltype(parameters_of(name))> p##index

#define TASUKI_DEFINE_HOOK(symbol, name, count, handling, meaning)                            \
  extern "C" decltype(name) __real_##symbol;                                                  \
  extern "C" cudaError_t __wrap_##symbol(BOOST_PP_ENUM(count, TASUKI_PARAMETER, name)) {      \
    return handling(null_means::meaning,                                                      \
                    __real_##symbol BOOST_PP_COMMA_IF(count) BOOST_PP_ENUM_PARAMS(count, p)); \
  }

// `count` is the number of parameters. The last two also hook the function's twin for a per-thread default
// stream.
#define TASUKI_HOOK(name, count, handling) TASUKI_DEFINE_HOOK(name, name, count, handling, legacy)
#define TASUKI_HOOK_PTSZ(name, count, handling) \
  TASUKI_HOOK(name, count, handling) TASUKI_DEFINE_HOOK(name##_ptsz, name, count, handling, per_thread)
#define TASUKI_HOOK_PTDS(name, count, handling) \
  TASUKI_HOOK(name, count, handling) TASUKI_DEFINE_HOOK(name##_ptds, name, count, handling, per_thread)

// cmake/hooks.cmake reads the names from these lines, whatever their conditions. So a call that only a newer
// toolkit has fails to link, and cannot go unseen.
TASUKI_HOOK_PTSZ(__cudaLaunchKernel, 6, work)
TASUKI_HOOK_PTSZ(cudaLaunchKernel, 6, work)
TASUKI_HOOK_PTSZ(cudaLaunchKernelExC, 3, work)
TASUKI_HOOK_PTSZ(cudaLaunchCooperativeKernel, 6, work)
TASUKI_HOOK_PTSZ(cudaGraphLaunch, 2, work)
TASUKI_HOOK_PTSZ(cudaLaunchHostFunc, 3, work)
TASUKI_HOOK_PTSZ(cudaStreamAddCallback, 4, work)

TASUKI_HOOK_PTDS(cudaMemset, 3, work)
TASUKI_HOOK_PTDS(cudaMemset2D, 5, work)
TASUKI_HOOK_PTDS(cudaMemset3D, 3, work)
TASUKI_HOOK_PTSZ(cudaMemsetAsync, 4, work)
TASUKI_HOOK_PTSZ(cudaMemset2DAsync, 6, work)
TASUKI_HOOK_PTSZ(cudaMemset3DAsync, 4, work)

TASUKI_HOOK_PTSZ(cudaMemcpyAsync, 5, work)
TASUKI_HOOK_PTSZ(cudaMemcpy2DAsync, 8, work)
TASUKI_HOOK_PTSZ(cudaMemcpy3DAsync, 2, work)
TASUKI_HOOK(cudaMemcpyPeerAsync, 6, work)
TASUKI_HOOK_PTSZ(cudaMemcpy3DPeerAsync, 2, work)
TASUKI_HOOK_PTSZ(cudaMemcpyToSymbolAsync, 6, work)
TASUKI_HOOK_PTSZ(cudaMemcpyFromSymbolAsync, 6, work)
TASUKI_HOOK_PTSZ(cudaMemcpyToArrayAsync, 7, work)
TASUKI_HOOK_PTSZ(cudaMemcpyFromArrayAsync, 7, work)
TASUKI_HOOK_PTSZ(cudaMemcpy2DToArrayAsync, 9, work)
TASUKI_HOOK_PTSZ(cudaMemcpy2DFromArrayAsync, 9, work)

TASUKI_HOOK_PTDS(cudaMemcpy, 4, blocking_copy)
TASUKI_HOOK_PTDS(cudaMemcpy2D, 7, blocking_copy)
TASUKI_HOOK_PTDS(cudaMemcpy3D, 1, blocking_copy)
TASUKI_HOOK(cudaMemcpyPeer, 5, blocking_copy)
TASUKI_HOOK_PTDS(cudaMemcpy3DPeer, 1, blocking_copy)
TASUKI_HOOK_PTDS(cudaMemcpyToSymbol, 5, blocking_copy)
TASUKI_HOOK_PTDS(cudaMemcpyFromSymbol, 5, blocking_copy)
TASUKI_HOOK_PTDS(cudaMemcpyToArray, 6, blocking_copy)
TASUKI_HOOK_PTDS(cudaMemcpyFromArray, 6, blocking_copy)
TASUKI_HOOK_PTDS(cudaMemcpyArrayToArray, 8, blocking_copy)
TASUKI_HOOK_PTDS(cudaMemcpy2DToArray, 8, blocking_copy)
TASUKI_HOOK_PTDS(cudaMemcpy2DFromArray, 8, blocking_copy)
TASUKI_HOOK_PTDS(cudaMemcpy2DArrayToArray, 9, blocking_copy)

TASUKI_HOOK_PTSZ(cudaStreamWaitEvent, 3, work)
TASUKI_HOOK_PTSZ(cudaFreeAsync, 2, work)
TASUKI_HOOK_PTSZ(cudaEventRecord, 2, record)
TASUKI_HOOK_PTSZ(cudaEventRecordWithFlags, 3, record)

TASUKI_HOOK_PTSZ(cudaStreamSynchronize, 1, other)
TASUKI_HOOK_PTSZ(cudaStreamQuery, 1, other)
TASUKI_HOOK_PTSZ(cudaMallocAsync, 3, other)
TASUKI_HOOK_PTSZ(cudaMallocFromPoolAsync, 4, other)
TASUKI_HOOK_PTSZ(cudaStreamAttachMemAsync, 4, other)
TASUKI_HOOK(cudaGraphicsMapResources, 3, other)
TASUKI_HOOK(cudaGraphicsUnmapResources, 3, other)

TASUKI_HOOK(cudaGetDevice, 1, streamless)
TASUKI_HOOK(cudaMalloc, 2, streamless)
TASUKI_HOOK(cudaMallocPitch, 4, streamless)
TASUKI_HOOK(cudaMallocManaged, 3, streamless)
TASUKI_HOOK(cudaMallocHost, 2, streamless)
TASUKI_HOOK(cudaHostAlloc, 3, streamless)
TASUKI_HOOK(cudaFuncSetAttribute, 3, streamless)

TASUKI_HOOK_PTSZ(cudaStreamBeginCapture, 2, begin_capture)
TASUKI_HOOK_PTSZ(cudaStreamBeginCaptureToGraph, 6, begin_capture)
TASUKI_HOOK_PTSZ(cudaStreamEndCapture, 2, end_capture)
TASUKI_HOOK(cudaStreamDestroy, 1, end_capture)
TASUKI_HOOK(cudaDeviceSynchronize, 0, synchronise_device)
TASUKI_HOOK(cudaDeviceReset, 0, reset_device)

#if CUDART_VERSION >= 13000
TASUKI_HOOK_PTSZ(cudaMemcpyBatchAsync, 8, work)
TASUKI_HOOK_PTSZ(cudaMemcpy3DBatchAsync, 4, work)
TASUKI_HOOK_PTSZ(cudaSignalExternalSemaphoresAsync, 4, work)
TASUKI_HOOK_PTSZ(cudaWaitExternalSemaphoresAsync, 4, work)
TASUKI_HOOK_PTSZ(cudaMemPrefetchAsync, 5, other)
TASUKI_HOOK_PTSZ(cudaMemPrefetchBatchAsync, 8, other)
TASUKI_HOOK_PTSZ(cudaMemDiscardBatchAsync, 5, other)
TASUKI_HOOK_PTSZ(cudaMemDiscardAndPrefetchBatchAsync, 8, other)
#else
#if CUDART_VERSION >= 12080
TASUKI_HOOK_PTSZ(cudaMemcpyBatchAsync, 9, work)
TASUKI_HOOK_PTSZ(cudaMemcpy3DBatchAsync, 5, work)
#endif
TASUKI_HOOK(cudaLaunchCooperativeKernelMultiDevice, 3, work)
TASUKI_HOOK_PTSZ(cudaSignalExternalSemaphoresAsync_v2, 4, work)
TASUKI_HOOK_PTSZ(cudaWaitExternalSemaphoresAsync_v2, 4, work)
TASUKI_HOOK_PTSZ(cudaMemPrefetchAsync, 4, other)
TASUKI_HOOK_PTSZ(cudaMemPrefetchAsync_v2, 5, other)
TASUKI_HOOK(cudaThreadSynchronize, 0, synchronise_device)
TASUKI_HOOK(cudaThreadExit, 0, reset_device)
#endif

}  // namespace tasuki::detail::hooks
