#include "backend/cuda/cuda_kernels.hpp"

#include <cstdint>
#include <mutex>
#include <vector>

#include "backend/cuda/compat.hpp"
#include "backend/cuda/cuda_context.hpp"
#include "sync/locks.hpp"
#include "sync/process.hpp"

namespace tasuki::detail::cuda {
namespace {

// As PTX for the driver to compile, so that the library holds no code for particular cards.
constexpr const char* kernels_source = R"(
.version 8.0
.target sm_75
.address_size 64

.visible .entry tasuki_stall(.param .u64 nanoseconds) {
  .reg .u64 %now, %end;
  .reg .pred %early;
  ld.param.u64 %end, [nanoseconds];
  mov.u64 %now, %globaltimer;
  add.u64 %end, %end, %now;
again:
  mov.u64 %now, %globaltimer;
  setp.lt.u64 %early, %now, %end;
  @%early bra again;
  ret;
})";

/// One for the process, good on every device, and never unloaded: each round of loading and unloading leaks
/// about 1.5 KB inside CUDA.
class kernel_library {
 public:
  /// Loads the library if need be. A failure may pass, so it is not remembered.
  cudaError_t find(cudaKernel_t& kernel, const char* name) {
    const std::lock_guard lock(guard_);
    if (handle_ == nullptr) {
      CUlibrary made = nullptr;
      const cudaError_t status = compat::load_library(&made, kernels_source);
      if (status != cudaSuccess) return status;
      handle_ = made;
    }
    return compat::find_kernel(&kernel, handle_, name);
  }

 private:
  mutex guard_;
  CUlibrary handle_ = nullptr;
};

cudaError_t load_kernel(cudaKernel_t& kernel, const char* name) {
  const cudaError_t status = immortal<kernel_library>().find(kernel, name);
  return status == cudaSuccess ? compat::load_kernel(kernel) : status;
}

}  // namespace

void own_kernels::load() {
  load_status_ = load_kernel(stall_, "tasuki_stall");
  succeeded(load_status_, "loading tasuki's kernels");
}

void own_kernels::stall(cudaStream_t stream, std::chrono::nanoseconds time) const {
  check(load_status_, "loading tasuki's kernels");
  auto nanoseconds = static_cast<std::uint64_t>(time.count());
  void* argument = &nanoseconds;
  check(compat::launch_one_thread(stall_, &argument, stream), "launching tasuki's kernel");
}

void load_ahead(CUfunction kernel, bool whole_module) {
  constexpr const char* feature = "preloading";
  const auto load = optional_call<PFN_cuFuncLoad_v12040>(feature, "cuFuncLoad", 12040);
  std::vector<CUfunction> functions{kernel};
  if (whole_module) {
    const auto module_of = optional_call<PFN_cuFuncGetModule_v11000>(feature, "cuFuncGetModule", 11000);
    const auto count_functions =
        optional_call<PFN_cuModuleGetFunctionCount_v12040>(feature, "cuModuleGetFunctionCount", 12040);
    const auto list_functions =
        optional_call<PFN_cuModuleEnumerateFunctions_v12040>(feature, "cuModuleEnumerateFunctions", 12040);
    CUmodule module = nullptr;
    unsigned count = 0;
    check(module_of(&module, kernel), "cuFuncGetModule");
    check(count_functions(&count, module), "cuModuleGetFunctionCount");
    functions.resize(count);
    check(list_functions(functions.data(), count, module), "cuModuleEnumerateFunctions");
  }
  for (CUfunction function : functions) check(load(function), "cuFuncLoad");
}

}  // namespace tasuki::detail::cuda
