#pragma once

#include <functional>
#include <source_location>
#include <tasuki/detail/config.hpp>
#include <type_traits>

namespace tasuki::detail {

[[noreturn]] TASUKI_EXPORT void throw_null_function(const char* call, std::source_location where);

template <class F>
constexpr bool is_null_function([[maybe_unused]] const F& f) noexcept {
  if constexpr (std::is_pointer_v<F>) {
    return f == nullptr;
  } else {
    return false;
  }
}

template <class Signature>
bool is_null_function(const std::function<Signature>& f) noexcept {
  return !f;
}

/// Throws `invalid_argument` for a null function pointer or an empty `std::function`, and costs nothing for any
/// other callable.
template <class F>
void refuse_null(const F& f, const char* call, std::source_location where = {}) {
  if (is_null_function(f)) throw_null_function(call, where);
}

}  // namespace tasuki::detail
