#include "backend/cuda_kernels.hpp"

#include <array>
#include <cstdint>

#include "backend/cuda_context.hpp"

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
}

.visible .entry tasuki_copy(.param .u64 to, .param .u64 from, .param .u64 bytes) {
  .reg .u32 %block, %width, %thread, %word;
  .reg .u64 %offset, %to, %from, %bytes;
  .reg .pred %beyond;
  mov.u32 %block, %ctaid.x;
  mov.u32 %width, %ntid.x;
  mov.u32 %thread, %tid.x;
  mad.lo.u32 %thread, %block, %width, %thread;
  mul.wide.u32 %offset, %thread, 4;
  ld.param.u64 %bytes, [bytes];
  setp.ge.u64 %beyond, %offset, %bytes;
  @%beyond ret;
  ld.param.u64 %from, [from];
  ld.param.u64 %to, [to];
  add.u64 %from, %from, %offset;
  add.u64 %to, %to, %offset;
  ld.u32 %word, [%from];
  st.u32 [%to], %word;
  ret;
})";

constexpr std::size_t copy_word = 4;  // bytes, for each thread
constexpr unsigned copy_threads = 256;

cudaError_t load_kernel(cudaKernel_t& into, cudaLibrary_t library, const char* name) {
  const cudaError_t status = cudaLibraryGetKernel(&into, library, name);
  cudaFuncAttributes unused{};
  return status == cudaSuccess ? cudaFuncGetAttributes(&unused, into) : status;  // asking loads it
}

}  // namespace

void own_kernels::load() {
  load_status_ = cudaLibraryLoadData(&library_, kernels_source, nullptr, nullptr, 0, nullptr, nullptr, 0);
  if (load_status_ == cudaSuccess) load_status_ = load_kernel(stall_, library_, "tasuki_stall");
  if (load_status_ == cudaSuccess) load_status_ = load_kernel(copy_, library_, "tasuki_copy");
  succeeded(load_status_, "loading tasuki's kernels");
}

void own_kernels::unload() noexcept {
  if (library_ != nullptr) cudaLibraryUnload(library_);
}

void own_kernels::stall(cudaStream_t stream, std::chrono::nanoseconds time) const {
  check(load_status_, "loading tasuki's kernels");
  auto nanoseconds = static_cast<std::uint64_t>(time.count());
  void* argument = &nanoseconds;
  check(cudaLaunchKernel(stall_, dim3(1), dim3(1), &argument, 0, stream), "cudaLaunchKernel");
}

bool own_kernels::try_copy(cudaStream_t stream, copy_order wanted, int stream_priority) const {
  const auto addresses =
      reinterpret_cast<std::uintptr_t>(wanted.to) | reinterpret_cast<std::uintptr_t>(wanted.from);
  if (load_status_ != cudaSuccess || (addresses | wanted.bytes) % copy_word != 0) return false;

  cudaLaunchAttribute precedence{};
  precedence.id = cudaLaunchAttributePriority;
  precedence.val.priority = stream_priority;
  const auto blocks = static_cast<unsigned>(((wanted.bytes / copy_word) + copy_threads - 1) / copy_threads);
  const cudaLaunchConfig_t shape{dim3(blocks), dim3(copy_threads), 0, stream, &precedence, 1};
  std::array<void*, 3> arguments{static_cast<void*>(&wanted.to), static_cast<void*>(&wanted.from),
                                 &wanted.bytes};
  check(cudaLaunchKernelExC(&shape, copy_, arguments.data()), "cudaLaunchKernelExC");
  return true;
}

}  // namespace tasuki::detail::cuda
