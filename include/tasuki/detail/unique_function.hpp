#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <tasuki/detail/null_function.hpp>
#include <type_traits>
#include <utility>

namespace tasuki::detail {

/// Owns a callable that may be move-only, which `std::function` cannot.
template <class... Arguments>
class unique_function {
 public:
  unique_function() noexcept = default;

  // `std::make_unique` would compile another `std::unique_ptr` for every callable, which is slow.
  template <class F>
  unique_function(std::in_place_t /*tag*/, F&& f)
      : target_(new holder<std::decay_t<F>>(std::in_place, std::forward<F>(f))) {}

  /// Empty for a null function pointer or an empty `std::function`.
  template <std::invocable<Arguments...> F>
    requires(!std::is_same_v<F, unique_function>)
  unique_function(F f) : target_(is_null_function(f) ? nullptr : new holder<F>(std::in_place, std::move(f))) {}

  explicit operator bool() const noexcept { return target_ != nullptr; }
  void operator()(Arguments... arguments) const { target_->call(arguments...); }

 private:
  struct base {
    base() = default;
    base(const base&) = delete;
    base& operator=(const base&) = delete;
    virtual ~base() = default;
    virtual void call(Arguments... arguments) = 0;
  };

  template <class F>
  class holder final : public base {
   public:
    template <class Source>
    holder(std::in_place_t /*tag*/, Source&& source) : f_(std::forward<Source>(source)) {}
    void call(Arguments... arguments) override { static_cast<void>(std::invoke(f_, arguments...)); }

   private:
    F f_;
  };

  std::unique_ptr<base> target_;
};

}  // namespace tasuki::detail
