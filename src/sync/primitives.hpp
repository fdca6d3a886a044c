#pragma once

// The part of system.hpp that is compiled into its callers. The simulator has its own version of this header,
// and of system.cpp, process.cpp and parallel.cpp.

#include <atomic>
#include <chrono>
#include <stop_token>

namespace tasuki::detail {

template <class T>
using atomic = std::atomic<T>;

using clock = std::chrono::steady_clock;

/// Its destructor waits for a call on another thread.
template <class F>
using stop_callback = std::stop_callback<F>;

inline void relax_cpu() noexcept {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// The process's one `T`. It is never destroyed, since threads may still use it during `exit`.
template <class T>
T& immortal() {
  static T* const instance = new T;
  return *instance;
}

/// The calling thread's one `T`, which must need no destructor.
template <class T>
T& per_thread() noexcept {
  static thread_local constinit T instance{};
  return instance;
}

}  // namespace tasuki::detail
