#pragma once

// Calls C functions as bodies.

#include <tasuki/detail/lease_ref.hpp>
#include <vector>

#include "c/boundary.hpp"

namespace tasuki::c {

/// A function's context. It stays the caller's until this has been moved from, which the library does only with
/// what it has accepted.
class owned_context {
 public:
  owned_context(void* context, void (*destroy)(void*)) noexcept : context_(context), destroy_(destroy) {}
  owned_context(owned_context&& other) noexcept
      : context_(other.context_), destroy_(std::exchange(other.destroy_, nullptr)), is_accepted_(true) {}
  owned_context& operator=(owned_context&&) = delete;
  ~owned_context() {
    if (is_accepted_ && destroy_ != nullptr) destroy_(context_);
  }

 private:
  void* context_;
  void (*destroy_)(void*);
  bool is_accepted_ = false;
};

/// Throws if the function does not return 0, or a `tasuki_for_each` in it has been refused.
void run_body(void (*watch_module)(), stream where, detail::function_ref<int, tasuki_stream> function);

std::vector<tasuki_span> spans_of(const detail::view* views, std::size_t count);

}  // namespace tasuki::c
