#pragma once

// ThreadSanitizer cannot follow Boost.Lockfree's node reuse or the inside of libtbb. The two files that use
// them hold nothing else and are compiled without instrumentation; these calls state the one ordering that
// each library promises. Everything that passes through them is still checked, so nothing is suppressed.

#ifdef TASUKI_THREAD_SANITIZER
#include <sanitizer/tsan_interface.h>
#endif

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

}  // namespace tasuki::detail
