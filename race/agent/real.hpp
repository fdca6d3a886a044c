#pragma once

#include <dlfcn.h>

#include <atomic>

/// The definition that the tool's own hides. It is looked up at its first use, which may be before any
/// constructor. A static with a guard would not do, since waiting for that is a system call.
#define TASUKI_REAL(function)                                       \
  ([] {                                                             \
    static constinit std::atomic<void*> next{nullptr};              \
    if (next.load() == nullptr) next = dlsym(RTLD_NEXT, #function); \
    return reinterpret_cast<decltype(&::function)>(next.load());    \
  }())
