#pragma once

// ThreadSanitizer cannot follow Boost.Lockfree's node reuse or the inside of libtbb. The two files that use
// them hold nothing else and are compiled without instrumentation; these calls state the one ordering that
// each library promises. Everything that passes through them is still checked.

#ifdef TASUKI_THREAD_SANITIZER
#include <sanitizer/tsan_interface.h>
#endif

// NOLINTBEGIN(readability-identifier-naming): ThreadSanitizer's, and null without it
extern "C" [[gnu::weak]] void AnnotateIgnoreWritesBegin(const char* file, int line);
extern "C" [[gnu::weak]] void AnnotateIgnoreWritesEnd(const char* file, int line);
// NOLINTEND(readability-identifier-naming)

namespace tasuki::detail {

inline void unseen_release([[maybe_unused]] void* key) noexcept {
#ifdef TASUKI_THREAD_SANITIZER
  __tsan_release(key);
#endif
}

inline void unseen_acquire([[maybe_unused]] void* key) noexcept {
#ifdef TASUKI_THREAD_SANITIZER
  __tsan_acquire(key);
#endif
}

/// While it lives, ThreadSanitizer ignores this thread's accesses. For a step inside another library, which
/// orders them in a way that cannot be stated from outside.
class unseen_step {
 public:
  unseen_step() noexcept {
    if (AnnotateIgnoreWritesBegin != nullptr) AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
  }
  unseen_step(const unseen_step&) = delete;
  unseen_step& operator=(const unseen_step&) = delete;
  ~unseen_step() {
    if (AnnotateIgnoreWritesEnd != nullptr) AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
  }
};

}  // namespace tasuki::detail
