// The hooks of a library that was built without CUDA, which has only the CPU backend. They see `<<<>>>`. The
// real functions are weak, since a module without kernels links no CUDA runtime and never gets here.

#include <cstddef>

#include "hooks/intercept.hpp"

using tasuki::detail::hooks::call_kind;
using tasuki::detail::hooks::intercept;
using tasuki::detail::hooks::null_means;

namespace tasuki::detail::hooks {
struct extent {  // NOLINT(misc-use-internal-linkage): the hooks that take it must be external
  unsigned x, y, z;
};
}  // namespace tasuki::detail::hooks
using tasuki::detail::hooks::extent;

extern "C" void __wrap_tasuki_needs_its_link_flags() {}  // NOLINT(readability-identifier-naming)

#define TASUKI_LAUNCH_HOOK(name, meaning)                                                                     \
  extern "C" [[gnu::weak]] int __real_##name(void*, extent, extent, void**, std::size_t, void*);              \
  extern "C" int __wrap_##name(void* kernel, extent grid, extent block, void** arguments, std::size_t shared, \
                               void* stream) {                                                                \
    return intercept(stream, null_means::meaning, call_kind::work, nullptr,                                   \
                     [&] { return __real_##name(kernel, grid, block, arguments, shared, stream); });          \
  }

// cmake/hooks.cmake reads the names from these lines. Which pair `<<<>>>` calls depends on the version of nvcc.
TASUKI_LAUNCH_HOOK(__cudaLaunchKernel, legacy)
TASUKI_LAUNCH_HOOK(__cudaLaunchKernel_ptsz, per_thread)
TASUKI_LAUNCH_HOOK(cudaLaunchKernel, legacy)
TASUKI_LAUNCH_HOOK(cudaLaunchKernel_ptsz, per_thread)
