#pragma once

#include <tasuki/stream.hpp>

namespace tasuki::detail {

struct view;

/// Reads and clears the calling thread's last CUDA error. Each module that links the CUDA runtime statically
/// has its own, so the pointer must be taken in the code that holds the body.
using last_error_reader = int (*)();

#if defined(TASUKI_WITH_CUDA)
int cuda_get_last_error() __asm__("cudaGetLastError");  // named thus to do without CUDA's headers
inline constexpr last_error_reader last_error_here = cuda_get_last_error;
#else
inline constexpr last_error_reader last_error_here = nullptr;
#endif

/// A callable that stays with its caller. It gets one view per access, in their order.
struct borrowed_body {
  void* object;
  void (*invoke)(void* object, stream where, const view* views);
  last_error_reader last_error;

  template <class F>
  static borrowed_body of(F& f, last_error_reader reader) noexcept {
    return {&f, [](void* erased, stream on, const view* views) { (*static_cast<F*>(erased))(on, views); },
            reader};
  }
};

}  // namespace tasuki::detail
