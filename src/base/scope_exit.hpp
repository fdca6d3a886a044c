#pragma once

#include <utility>

namespace tasuki::detail {

/// Runs a clean-up however the scope ends: by return, by exception, or by `pthread_cancel`.
template <class F>
class [[nodiscard]] scope_exit {
 public:
  explicit scope_exit(F f) : f_(std::move(f)) {}
  scope_exit(const scope_exit&) = delete;
  scope_exit& operator=(const scope_exit&) = delete;
  ~scope_exit() {  // NOLINT(bugprone-exception-escape): clean-ups fail only if the heap does
    if (armed_) f_();
  }

  void dismiss() noexcept { armed_ = false; }

 private:
  F f_;
  bool armed_ = true;
};

}  // namespace tasuki::detail
