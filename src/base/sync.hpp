#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>

namespace tasuki::detail {

using clock = std::chrono::steady_clock;
using time_point = clock::time_point;
inline constexpr time_point never = time_point::max();

/// The steady clock as of the last scheduler tick: a few milliseconds behind, and five times cheaper.
time_point coarse_now() noexcept;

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

inline void relax_cpu() noexcept {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// A lock for sections of a few instructions on the path of every job, where a locked instruction is a cost
/// that shows: it takes one and a mutex two. Waiters poll, and then nap.
class spin_lock {
 public:
  [[nodiscard]] bool try_lock() noexcept { return !held_.exchange(true); }
  void lock() noexcept {
    if (!try_lock()) [[unlikely]]
      lock_contended();
  }
  void unlock() noexcept { held_.store(false, std::memory_order_release); }  // pairs with the exchange

 private:
  void lock_contended() noexcept;

  std::atomic<bool> held_{false};
};

/// Unlike `std::mutex` it spins before it sleeps, and a thread may hold hundreds at once under ThreadSanitizer,
/// which stops at 64 of those.
class mutex {
 public:
  [[nodiscard]] bool try_lock() noexcept {
    std::uint32_t expected = free;
    return state_.compare_exchange_strong(expected, held);
  }
  void lock() noexcept {
    if (!try_lock()) lock_contended();
  }
  void unlock() noexcept {
    if (state_.exchange(free) == contended) wake_one();
  }

 private:
  static constexpr std::uint32_t free = 0;
  static constexpr std::uint32_t held = 1;
  static constexpr std::uint32_t contended = 2;

  void lock_contended() noexcept;
  void wake_one() noexcept;

  std::atomic<std::uint32_t> state_{free};
};

/// Wakes threads that wait for a condition held in atomics: change the atomics, then ring. With nobody asleep a
/// ring is one load. No wake-up is lost, because the sleeper counts itself before it looks at the condition,
/// and both sides are sequentially consistent.
class bell {
 public:
  /// Gives `ready()` at the end. Signals do not end the wait. If `cancellable`, the sleep is a `pthread_cancel`
  /// point although the caller has cancellation disabled.
  template <class Ready>
  bool wait_until(time_point deadline, Ready ready, bool cancellable = false) {
    const sleeper counted(*this);
    for (;;) {
      const std::uint32_t rings = rings_.load();
      if (ready()) return true;
      if (deadline != never && clock::now() >= deadline) return false;
      sleep(rings, deadline, cancellable);
    }
  }

  void ring_all() noexcept {
    if (sleepers_.load() != 0) wake(INT32_MAX);
  }
  void ring_one() noexcept {
    if (sleepers_.load() != 0) wake(1);
  }
  /// Those that found a sleeper. It wraps.
  [[nodiscard]] std::uint32_t rings() const noexcept { return rings_.load(); }

 private:
  class sleeper {
   public:
    explicit sleeper(bell& owner) noexcept : owner_(owner) { ++owner_.sleepers_; }
    sleeper(const sleeper&) = delete;
    sleeper& operator=(const sleeper&) = delete;
    ~sleeper() { --owner_.sleepers_; }

   private:
    bell& owner_;
  };

  void sleep(std::uint32_t rings, time_point deadline, bool cancellable);
  void wake(int count) noexcept;

  std::atomic<std::uint32_t> rings_{0};
  std::atomic<std::uint32_t> sleepers_{0};
};

/// Offers the core to other threads, unless that has lately cost this thread a whole time slice. It does where
/// they compute rather than wait, and then sleeping is quicker, since a thread that is woken goes first.
bool yield_if_wise(time_point now) noexcept;
/// Whether another thread took the core at this one's last offer.
bool core_is_shared() noexcept;

/// Polls `ready` until `end`, or until it is better to sleep. After the first few microseconds, or at once if
/// it shares its core, it offers that to other threads between looks, since the thread that it waits for may
/// need one.
template <class Ready>
bool spin_until(time_point end, Ready ready) {
  const int looks_before_yielding = core_is_shared() ? 1 : 32;
  constexpr int pauses_per_look = 4;
  for (int looks = 0;; ++looks) {
    if (ready()) return true;
    const time_point now = clock::now();
    if (now >= end) return false;
    if (looks < looks_before_yielding) {
      for (int i = 0; i != pauses_per_look; ++i) relax_cpu();
    } else if (!yield_if_wise(now)) {
      return false;
    }
  }
}

/// Sleeps for the shortest useful time. It is no cancellation point.
void nap() noexcept;

/// For what another thread is about to do and rings no bell for. Yielding is not enough to let that thread run
/// if its priority is lower, so this naps between spins.
template <class Ready>
void poll_until(Ready ready) {
  constexpr std::chrono::microseconds spin(200);
  while (!ready() && !spin_until(clock::now() + spin, std::ref(ready))) nap();
}

/// For a count with one writer at a time. The release pairs with any load, as that of an increment would, but a
/// later load may pass it: it must not be what a sleeper is woken for.
inline void step(std::atomic<std::uint64_t>& count) noexcept {
  count.store(count.load() + 1, std::memory_order_release);
}

template <class T>
void raise_to(std::atomic<T>& value, T floor) noexcept {
  T seen = value.load();
  while (seen < floor && !value.compare_exchange_weak(seen, floor)) {
  }
}

}  // namespace tasuki::detail
