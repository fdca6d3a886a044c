#include "backend/cuda_kernels.hpp"

#include <algorithm>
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

// A block for each piece, and a thread for each 4 bytes of it.
.visible .entry tasuki_copy(.param .align 8 .b8 pieces[384], .param .u64 flags, .param .u64 value) {
  .reg .u32 %block, %thread, %word;
  .reg .u64 %piece, %offset, %to, %from, %bytes, %flag, %value;
  .reg .pred %within, %silent;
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
  setp.lt.u64 %within, %offset, %bytes;
  @%within ld.u32 %word, [%from];
  @%within st.u32 [%to], %word;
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
static_assert(sizeof(copy_order) == 24 && sizeof(piece_list) == 384, "as in tasuki_copy");

constexpr std::size_t copy_word = 4;

bool is_whole_words(const copy_order& piece) {
  const auto addresses =
      reinterpret_cast<std::uintptr_t>(piece.to) | reinterpret_cast<std::uintptr_t>(piece.from);
  return (addresses | piece.bytes) % copy_word == 0;
}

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
                                 .blockDim = dim3(backend::max_piece_bytes / copy_word),
                                 .dynamicSmemBytes = 0,
                                 .stream = stream,
                                 .attrs = &precedence,
                                 .numAttrs = 1};
  return succeeded(cudaLaunchKernelExC(&shape, copy_, arguments.data()), "cudaLaunchKernelExC");
}

}  // namespace tasuki::detail::cuda
