#pragma once

// The C interface's handles, and the checks on all that crosses it.

#include <tasuki/tasuki.h>

#include <chrono>
#include <memory>
#include <string>
#include <tasuki/runtime.hpp>
#include <utility>

#include "base/function_ref.hpp"

struct tasuki_runtime {
  tasuki::runtime target;
};
struct tasuki_buffer {
  tasuki::detail::buffer_ref target;
  bool is_read_only = false;
};
struct tasuki_group {
  tasuki::group target;
};
struct tasuki_job {
  tasuki::job target;
};

namespace tasuki::c {

/// Runs the work of that C function, and turns an exception into a status and this thread's message.
tasuki_status guarded(const char* function, detail::function_ref<> work);

/// Throws `invalid_argument`.
[[noreturn]] void refuse(const std::string& why);

template <class T>
T& non_null(T* given, const char* what) {
  if (given == nullptr) refuse(std::string(what) + " is null");
  return *given;
}

void check_size(const char* type, std::size_t given, std::size_t wanted);

/// For a struct that begins with its size. Null gives the defaults.
template <class Struct>
Struct sized(const Struct* given, const char* type) {
  if (given == nullptr) return {};
  check_size(type, given->size, sizeof(Struct));
  return *given;
}

void check_flags(unsigned given, unsigned known);

inline std::string text_of(const char* given) { return given != nullptr ? given : ""; }

/// For a member in which 0 is no limit.
inline std::chrono::nanoseconds limit_of(std::int64_t nanoseconds) {
  return nanoseconds == 0 ? std::chrono::nanoseconds::max()
                          : detail::saturate(std::chrono::nanoseconds(nanoseconds));
}

inline void set_unless_zero(std::size_t& setting, std::size_t given) {
  if (given != 0) setting = given;
}

/// Sets `*made` to a new handle. That is allocated first, so that nothing is made and then lost.
template <class Handle, class Make>
void make_handle(Handle** made, Make make) {
  Handle*& result = non_null(made, "the pointer for the result");
  result = new Handle(make());
}

}  // namespace tasuki::c
