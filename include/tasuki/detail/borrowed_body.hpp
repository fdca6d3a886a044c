#pragma once

#include <tasuki/stream.hpp>

namespace tasuki::detail {

struct view;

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
