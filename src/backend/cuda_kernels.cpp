#include "backend/cuda_kernels.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <mutex>

#include "backend/cuda_context.hpp"
#include "base/process.hpp"
#include "base/sync.hpp"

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

// A block for each piece. Its threads make their four loads together, since each takes a trip to memory.
.visible .entry tasuki_copy(.param .align 8 .b8 pieces[384], .param .u64 flags, .param .u64 value) {
  .reg .u32 %block, %thread, %word<4>;
  .reg .s64 %left;
  .reg .u64 %piece, %offset, %to, %from, %bytes, %flag, %value;
  .reg .pred %within<4>, %silent;
  mov.u32 %block, %ctaid.x;
  mov.u32 %thread, %tid.x;
  mov.u64 %piece, pieces;
  mad.wide.u32 %piece, %block, 24, %piece;
  ld.param.u64 %to, [%piece];
  ld.param.u64 %from, [%piece + 8];
  ld.param.u64 %bytes, [%piece + 16];

  mul.wide.u32 %offset, %thread, 4;
  add.u64 %to, %to, %offset;
  add.u64 %from, %from, %offset;
  sub.s64 %left, %bytes, %offset;
  setp.gt.s64 %within0, %left, 0;
  setp.gt.s64 %within1, %left, 1024;
  setp.gt.s64 %within2, %left, 2048;
  setp.gt.s64 %within3, %left, 3072;
  @%within0 ld.u32 %word0, [%from + 0];
  @%within1 ld.u32 %word1, [%from + 1024];
  @%within2 ld.u32 %word2, [%from + 2048];
  @%within3 ld.u32 %word3, [%from + 3072];
  @%within0 st.u32 [%to + 0], %word0;
  @%within1 st.u32 [%to + 1024], %word1;
  @%within2 st.u32 [%to + 2048], %word2;
  @%within3 st.u32 [%to + 3072], %word3;
  bar.sync 0;

  ld.param.u64 %flag, [flags];
  ld.param.u64 %value, [value];
  setp.eq.u64 %silent, %flag, 0;
  setp.ne.or.u32 %silent, %thread, 0, %silent;
  @%silent ret;
  mad.wide.u32 %flag, %block, 8, %flag;
  st.release.sys.u64 [%flag], %value;
  ret;
})";

using piece_list = std::array<copy_order, backend::max_pieces>;
constexpr std::size_t copy_word = 4;
constexpr unsigned copy_threads = 256;  // a larger block would not fit beside some other kernels

static_assert(sizeof(copy_order) == 24 && sizeof(piece_list) == 384 && backend::max_piece_bytes == 4096 &&
                  copy_word * copy_threads == 1024,
              "as in tasuki_copy");

bool is_whole_words(const copy_order& piece) {
  const auto addresses =
      reinterpret_cast<std::uintptr_t>(piece.to) | reinterpret_cast<std::uintptr_t>(piece.from);
  return (addresses | piece.bytes) % copy_word == 0;
}

/// One for the process, good on every device, and never unloaded: each round of loading and unloading leaks
/// about 1.5 KB inside CUDA.
class kernel_library {
 public:
  /// Loads the library if need be. A failure may pass, so it is not remembered.
  cudaError_t find(cudaKernel_t& kernel, const char* name) {
    const std::lock_guard lock(guard_);
    if (handle_ == nullptr) {
      cudaLibrary_t made = nullptr;
      const cudaError_t status =
          cudaLibraryLoadData(&made, kernels_source, nullptr, nullptr, 0, nullptr, nullptr, 0);
      if (status != cudaSuccess) return status;
      handle_ = made;
    }
    return cudaLibraryGetKernel(&kernel, handle_, name);
  }

 private:
  mutex guard_;
  cudaLibrary_t handle_ = nullptr;
};

cudaError_t load_kernel(cudaKernel_t& kernel, const char* name) {
  const cudaError_t status = immortal<kernel_library>().find(kernel, name);
  cudaFuncAttributes unused{};
  return status == cudaSuccess ? cudaFuncGetAttributes(&unused, kernel) : status;  // asking loads it
}

}  // namespace

void own_kernels::load() {
  load_status_ = load_kernel(stall_, "tasuki_stall");
  if (load_status_ == cudaSuccess) load_status_ = load_kernel(copy_, "tasuki_copy");
  succeeded(load_status_, "loading tasuki's kernels");
}

void own_kernels::stall(cudaStream_t stream, std::chrono::nanoseconds time) const {
  check(load_status_, "loading tasuki's kernels");
  auto nanoseconds = static_cast<std::uint64_t>(time.count());
  void* argument = &nanoseconds;
  check(cudaLaunchKernel(stall_, dim3(1), dim3(1), &argument, 0, stream), "cudaLaunchKernel");
}

bool own_kernels::try_copy(cudaStream_t stream, std::span<const copy_order> pieces, end_signal signal,
                           int stream_priority) const {
  if (load_status_ != cudaSuccess || !std::ranges::all_of(pieces, is_whole_words)) return false;
  piece_list listed{};
  std::ranges::copy(pieces, listed.begin());
  std::array<void*, 3> arguments{&listed, static_cast<void*>(&signal.words), &signal.value};

  cudaLaunchAttribute precedence{};
  precedence.id = cudaLaunchAttributePriority;
  precedence.val.priority = stream_priority;
  const cudaLaunchConfig_t shape{.gridDim = dim3(static_cast<unsigned>(pieces.size())),
                                 .blockDim = dim3(copy_threads),
                                 .dynamicSmemBytes = 0,
                                 .stream = stream,
                                 .attrs = &precedence,
                                 .numAttrs = 1};
  return succeeded(cudaLaunchKernelExC(&shape, copy_, arguments.data()), "cudaLaunchKernelExC");
}

}  // namespace tasuki::detail::cuda
