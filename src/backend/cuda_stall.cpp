#include "backend/cuda_stall.hpp"

#include <cstdint>

#include "backend/cuda_context.hpp"

namespace tasuki::detail::cuda {
namespace {

// As PTX for the driver to compile, so that the library holds no code for particular cards.
constexpr const char* source = R"(
.version 8.0
.target sm_75
.address_size 64
.visible .entry stall(.param .u64 nanoseconds) {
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

}  // namespace

void stall_kernel::launch(cudaStream_t stream, std::chrono::nanoseconds time) {
  std::unique_lock lock(guard_);
  if (library_ == nullptr) {
    check(cudaLibraryLoadData(&library_, source, nullptr, nullptr, 0, nullptr, nullptr, 0),
          "cudaLibraryLoadData");
    check(cudaLibraryGetKernel(&kernel_, library_, "stall"), "cudaLibraryGetKernel");
  }
  lock.unlock();
  auto nanoseconds = static_cast<std::uint64_t>(time.count());
  void* argument = &nanoseconds;
  check(cudaLaunchKernel(kernel_, dim3(1), dim3(1), &argument, 0, stream), "cudaLaunchKernel");
}

void stall_kernel::unload() noexcept {
  if (library_ != nullptr) cudaLibraryUnload(library_);
}

}  // namespace tasuki::detail::cuda
