#pragma once

#include <exception>
#include <memory>
#include <string>
#include <tasuki/error.hpp>
#include <utility>

namespace tasuki::detail {

struct failure;
using failure_ptr = std::shared_ptr<const failure>;

/// What went wrong. The lower layers throw it, knowing only their own part; the call or job that it ends adds
/// who and where, keeps it, and shows it to users as a `tasuki::error`.
struct failure : std::exception {
  failure(errc kind, std::string words, std::exception_ptr thrown = nullptr, failure_ptr first = nullptr)
      : code(kind), text(std::move(words)), exception(std::move(thrown)), root(std::move(first)) {}
  failure(const failure&) = default;
  failure(failure&&) = default;
  failure& operator=(const failure&) = delete;
  ~failure() override;

  [[nodiscard]] const char* what() const noexcept override { return text.c_str(); }

  [[nodiscard]] failure in(const std::string& context) const {
    return {code, context + ": " + text, exception, root};
  }
  [[nodiscard]] error to_error() const { return {code, text, exception}; }

  errc code;
  std::string text;
  std::exception_ptr exception;  ///< What a user's code threw, if that began it.
  failure_ptr root;              ///< For `dependency_failed`, the first cause.
};

inline failure_ptr first_cause(const failure_ptr& cause) { return cause->root ? cause->root : cause; }

/// What even a `try_` verb throws.
inline bool is_misuse(errc code) noexcept {
  return code == errc::invalid_argument || code == errc::unsupported;
}

/// Throws `invalid_argument` unless the setting is from `least` to `most`.
void check_range(const char* name, std::size_t value, std::size_t least, std::size_t most);

/// The message of the exception being handled, escaped.
std::string current_exception_text();

}  // namespace tasuki::detail
