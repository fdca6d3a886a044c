#pragma once

#include <concepts>
#include <type_traits>

namespace tasuki::detail {

/// A callable that stays with its caller. It may be empty.
template <class Result = void, class... Arguments>
class function_ref {
 public:
  function_ref() noexcept = default;

  template <std::invocable<Arguments...> F>
    requires(!std::same_as<F, function_ref>)
  function_ref(const F& f) noexcept
      : object_(&f), call_([](const void* object, Arguments... arguments) -> Result {
          return (*static_cast<const F*>(object))(arguments...);
        }) {}

  explicit operator bool() const noexcept { return call_ != nullptr; }
  Result operator()(Arguments... arguments) const { return call_(object_, arguments...); }

 private:
  const void* object_ = nullptr;
  Result (*call_)(const void*, Arguments...) = nullptr;
};

}  // namespace tasuki::detail
