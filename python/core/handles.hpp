#pragma once

// What the parts of the module share. python/tasuki checks the arguments, and gives them their meaning.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <cstdint>
#include <memory>
#include <tasuki/runtime.hpp>

#include "interpreter.hpp"

namespace tasuki::python {

class runtime_handle {
 public:
  explicit runtime_handle(const options& settings)
      : target_(without_gil([&] { return std::make_unique<runtime>(settings); })) {}
  runtime_handle(const runtime_handle&) = delete;
  runtime_handle& operator=(const runtime_handle&) = delete;

  ~runtime_handle() {
    if (is_closed_ || is_interpreter_closed()) {
      static_cast<void>(target_.release());  // NOLINT(bugprone-unused-return-value): the process is ending
    } else {
      destroy_without_gil([this] { target_.reset(); });
    }
  }

  runtime& operator*() const noexcept { return *target_; }
  runtime* operator->() const noexcept { return target_.get(); }
  [[nodiscard]] detail::engine& engine() const noexcept { return *detail::internals::of(*target_); }

  /// Does what the destructor would, while daemon threads may still be making calls.
  void close() {
    if (std::exchange(is_closed_, true)) return;
    run_without_gil([this] { detail::internals::make<runtime>(detail::internals::of(*target_)); });
  }

 private:
  std::unique_ptr<runtime> target_;
  bool is_closed_ = false;
};

/// None is no limit.
inline std::chrono::nanoseconds limit_of(std::optional<double> seconds) {
  return seconds ? detail::saturate(std::chrono::duration<double>(*seconds)) : std::chrono::nanoseconds::max();
}

template <class T>
T* pointer_to(std::uintptr_t address) noexcept {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr): Python has no pointers
}

void bind_arrays(nb::module_& module);
void bind_verbs(nb::module_& module);

}  // namespace tasuki::python
