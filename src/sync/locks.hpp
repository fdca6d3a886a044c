#pragma once

#include <cstdint>

#include "sync/system.hpp"

// For Clang's thread-safety analysis.
#ifdef __clang__
#define TASUKI_ANALYSED(attribute) __attribute__((attribute))
#else
#define TASUKI_ANALYSED(attribute)
#endif
#define TASUKI_GUARDED_BY(lock) TASUKI_ANALYSED(guarded_by(lock))
#define TASUKI_REQUIRES(lock) TASUKI_ANALYSED(requires_capability(lock))
/// For a function that holds a number of locks that only the run knows, or reads what another rule protects.
#define TASUKI_UNANALYSED TASUKI_ANALYSED(no_thread_safety_analysis)

namespace tasuki::detail {

/// A lock for sections of a few instructions on the path of every job, where a locked instruction is a cost
/// that shows: it takes one and a mutex two. Waiters poll, and then nap.
class TASUKI_ANALYSED(capability("mutex")) spin_lock {
 public:
  [[nodiscard]] bool try_lock() noexcept TASUKI_ANALYSED(try_acquire_capability(true)) {
    return !held_.exchange(true);
  }
  void lock() noexcept TASUKI_ANALYSED(acquire_capability()) {
    if (held_.exchange(true)) [[unlikely]]
      lock_contended();
  }
  void unlock() noexcept TASUKI_ANALYSED(release_capability()) {
    held_.store(false, std::memory_order_release);  // pairs with the exchange
  }

 private:
  void lock_contended() noexcept;

  atomic<bool> held_{false};
};

/// Unlike `std::mutex` it spins before it sleeps, and a thread may hold hundreds at once under ThreadSanitizer,
/// which stops at 64 of those.
class TASUKI_ANALYSED(capability("mutex")) mutex {
 public:
  [[nodiscard]] bool try_lock() noexcept TASUKI_ANALYSED(try_acquire_capability(true)) {
    return take_if_free();
  }
  void lock() noexcept TASUKI_ANALYSED(acquire_capability()) {
    if (!take_if_free()) lock_contended();
  }
  void unlock() noexcept TASUKI_ANALYSED(release_capability()) {
    if (state_.exchange(free) == contended) futex_wake(state_, 1);
  }

 private:
  static constexpr std::uint32_t free = 0;
  static constexpr std::uint32_t held = 1;
  static constexpr std::uint32_t contended = 2;

  bool take_if_free() noexcept {
    std::uint32_t expected = free;
    return state_.compare_exchange_strong(expected, held);
  }
  void lock_contended() noexcept;

  atomic<std::uint32_t> state_{free};
};

/// As `std::lock_guard`, which the analysis cannot see through.
template <class Lock>
class TASUKI_ANALYSED(scoped_lockable) lock_guard {
 public:
  explicit lock_guard(Lock& held) noexcept TASUKI_ANALYSED(acquire_capability(held)) : held_(held) {
    held.lock();
  }
  lock_guard(const lock_guard&) = delete;
  lock_guard& operator=(const lock_guard&) = delete;
  ~lock_guard() TASUKI_ANALYSED(release_capability()) { held_.unlock(); }

 private:
  Lock& held_;
};

}  // namespace tasuki::detail
