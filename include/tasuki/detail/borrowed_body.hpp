#pragma once

#include <tasuki/stream.hpp>

namespace tasuki::detail {

struct view;

/// Has the running body answer for the last CUDA error of the module that calls this. The hooks define it under
/// the name that `--wrap` gives it, so a module without their link flags does not link.
[[gnu::visibility("hidden")]] void watch_module() __asm__("tasuki_needs_its_link_flags");

/// A callable that stays with its caller. It gets one view per access, in their order.
struct borrowed_body {
  void* object;
  void (*invoke)(void* object, stream where, const view* views);

  template <class F>
  static borrowed_body of(F& f) noexcept {
    return {&f, [](void* erased, stream on, const view* views) { (*static_cast<F*>(erased))(on, views); }};
  }
};

}  // namespace tasuki::detail
