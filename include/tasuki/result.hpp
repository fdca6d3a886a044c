#pragma once

#include <exception>
#include <optional>
#include <source_location>
#include <string>
#include <tasuki/error.hpp>
#include <type_traits>
#include <utility>

namespace tasuki {

/// What a `try_` verb returns: a value, or the reason for having none. Not thread-safe.
template <class T>
class [[nodiscard]] result {
 public:
  explicit result(T value) : value_(std::move(value)) {}

  /// `details`, if given, is what `value()` throws.
  result(errc code, std::source_location where, std::exception_ptr details = nullptr) noexcept
      : code_(code), where_(where), details_(std::move(details)) {}

  [[nodiscard]] bool has_value() const noexcept { return value_.has_value(); }
  explicit operator bool() const noexcept { return has_value(); }

  /// The reason, or `errc{}` when there is a value.
  [[nodiscard]] errc error() const noexcept { return code_; }

  /// These throw `tasuki::error` when there is no value. For `busy` and `overloaded` its text has only the
  /// source line. A temporary gives its value away.
  T& value() & { return checked(*this); }
  [[nodiscard]] const T& value() const& { return checked(*this); }
  T value() && { return std::move(checked(*this)); }

  T& operator*() & { return value(); }
  const T& operator*() const& { return value(); }
  T operator*() && { return std::move(value()); }
  T* operator->() & { return &value(); }
  const T* operator->() const& { return &value(); }
  /// A pointer from a temporary's lease would dangle.
  T* operator->() && requires(!std::is_copy_constructible_v<T>) = delete;

 private:
  template <class Self>
  static auto& checked(Self& self) {
    if (self.value_) return *self.value_;
    if (self.details_) std::rethrow_exception(self.details_);
    throw tasuki::error(self.code_, std::string("the try_ call at ") + self.where_.file_name() + ':' +
                                        std::to_string(self.where_.line()) +
                                        " was refused, so its result has no value");
  }

  std::optional<T> value_;
  errc code_{};
  std::source_location where_;
  std::exception_ptr details_;
};

}  // namespace tasuki
