#pragma once

#include <concepts>
#include <type_traits>

namespace tasuki::detail {

/// A callable that stays with its caller, and takes no arguments. It may be empty.
template <class Result = void>
class function_ref {
 public:
  function_ref() noexcept = default;

  template <std::invocable F>
    requires(!std::same_as<F, function_ref>)
  function_ref(const F& f) noexcept
      : object_(&f), call_([](const void* object) -> Result { return (*static_cast<const F*>(object))(); }) {}

  explicit operator bool() const noexcept { return call_ != nullptr; }
  Result operator()() const { return call_(object_); }

 private:
  const void* object_ = nullptr;
  Result (*call_)(const void*) = nullptr;
};

}  // namespace tasuki::detail
