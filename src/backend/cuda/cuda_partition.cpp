#include "backend/cuda/cuda_partition.hpp"

#include <utility>

#include "base/text.hpp"

namespace tasuki::detail::cuda {
namespace {

constexpr const char* the_option = "options::urgent_multiprocessors";

void require(CUresult status, const char* call) {
  const auto same = static_cast<cudaError_t>(status);
  if (!succeeded(same, call))
    throw failure(errc::unsupported, concat(the_option, " cannot be used: ", call, ": ", describe(same)));
}

}  // namespace

partition::partition(const context& whole, unsigned at_least)
    : whole_(whole),
      create_stream_(optional_call<compat::green_stream_creator>(the_option, "cuGreenCtxStreamCreate", 12050)),
      destroy_(optional_call<PFN_cuGreenCtxDestroy_v12040>(the_option, "cuGreenCtxDestroy", 12040)) {
  const auto get =
      optional_call<PFN_cuDeviceGetDevResource_v12040>(the_option, "cuDeviceGetDevResource", 12040);
  const auto split =
      optional_call<PFN_cuDevSmResourceSplitByCount_v12040>(the_option, "cuDevSmResourceSplitByCount", 12040);
  const auto specify =
      optional_call<PFN_cuDevResourceGenerateDesc_v12040>(the_option, "cuDevResourceGenerateDesc", 12040);
  const auto create = optional_call<PFN_cuGreenCtxCreate_v12040>(the_option, "cuGreenCtxCreate", 12040);

  CUdevResource all{};
  require(get(whole.own_device(), &all, CU_DEV_RESOURCE_TYPE_SM), "cuDeviceGetDevResource");
  CUdevResource urgent{};
  CUdevResource rest{};
  unsigned groups = 1;
  if (at_least < all.sm.smCount)
    require(split(&urgent, &groups, &all, &rest, 0, at_least), "cuDevSmResourceSplitByCount");
  reserved_ = static_cast<int>(all.sm.smCount - rest.sm.smCount);
  if (rest.sm.smCount == 0) {
    throw failure(errc::invalid_argument,
                  concat(the_option, " is ", at_least, ", which once rounded up leaves none of the device's ",
                         all.sm.smCount, " for ordinary jobs"));
  }
  CUdevResourceDesc specified = nullptr;
  require(specify(&specified, &rest, 1), "cuDevResourceGenerateDesc");
  require(create(&handle_, specified, whole.own_device(), CU_GREEN_CTX_DEFAULT_STREAM), "cuGreenCtxCreate");
}

cudaStream_t partition::create_stream() {
  const lock_guard lock(guard_);
  CUstream made = nullptr;
  check(create_stream_(&made, handle_, CU_STREAM_NON_BLOCKING, 0), "cuGreenCtxStreamCreate");
  return streams_.emplace_back(made);
}

void partition::drain() noexcept {
  const lock_guard lock(guard_);
  for (cudaStream_t each : streams_) cudaStreamSynchronize(each);
  cudaGetLastError();
}

void partition::end() noexcept {
  CUcontext callers = whole_.enter();
  drain();
  const lock_guard lock(guard_);
  for (cudaStream_t each : std::exchange(streams_, {})) cudaStreamDestroy(each);
  if (handle_ != nullptr) destroy_(std::exchange(handle_, nullptr));
  cudaGetLastError();
  whole_.leave(callers);
}

}  // namespace tasuki::detail::cuda
