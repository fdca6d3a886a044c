#pragma once

// Atomics, clocks and sleeping. Together with process.hpp and parallel.hpp this is the only way in which the
// layers above reach other threads or the time, so that the simulator can take the system's place.

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>

#include "sync/primitives.hpp"

namespace tasuki::detail {

using time_point = std::chrono::steady_clock::time_point;
using duration = time_point::duration;

inline constexpr time_point never = time_point::max();

/// The steady clock as of the last scheduler tick: a few milliseconds behind, and five times cheaper.
time_point coarse_now() noexcept;

/// Sleeps while the word has this value, or returns early for no reason. If `cancellable`, it is a
/// `pthread_cancel` point although the caller has cancellation disabled.
void futex_wait(atomic<std::uint32_t>& word, std::uint32_t value, time_point deadline,
                bool cancellable = false);
void futex_wake(atomic<std::uint32_t>& word, int threads) noexcept;

/// It is no cancellation point.
void sleep_for(duration length) noexcept;

void yield_core() noexcept;

/// The core that this thread is on, or was a moment ago.
std::size_t own_core() noexcept;

/// Keeps data that different threads write on different cache lines.
inline constexpr std::size_t cache_line = 64;

/// Asks for all the cache lines at once. Touching them in turn would wait for each to leave another core.
inline void prefetch_to_write(const void* memory, std::size_t bytes) noexcept {
  for (std::size_t at = 0; at < bytes; at += cache_line) {
    const char* const line = static_cast<const char*>(memory) + at;
#if defined(__x86_64__)
    asm volatile("prefetchw %0" : : "m"(*line));  // the builtin would only read, unless built for a newer CPU
#else
    __builtin_prefetch(line, 1);
#endif
  }
}

/// For a count with one writer at a time. The release pairs with any load, as that of an increment would, but a
/// later load may pass it: it must not be what a sleeper is woken for.
inline void step(atomic<std::uint64_t>& count) noexcept {
  count.store(count.load() + 1, std::memory_order_release);
}

template <class T>
void raise_to(atomic<T>& value, T floor) noexcept {
  T seen = value.load();
  while (seen < floor && !value.compare_exchange_weak(seen, floor)) {
  }
}

/// False if it is zero.
inline bool try_decrement(atomic<std::size_t>& count) noexcept {
  std::size_t seen = count.load();
  while (seen != 0 && !count.compare_exchange_weak(seen, seen - 1)) {
  }
  return seen != 0;
}

}  // namespace tasuki::detail
