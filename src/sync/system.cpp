#include "sync/system.hpp"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <ctime>

namespace tasuki::detail {
namespace {

timespec as_timespec(duration time) noexcept {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(time);
  return {seconds.count(), (time - seconds).count()};
}

// A raw system call is no cancellation point, so cancellation is asynchronous for just its length. Unwinding
// can then start at any instruction here, which is safe only in a frame with no clean-ups: hence no inlining
// and no instrumentation.
[[gnu::noinline, gnu::no_sanitize_thread, gnu::no_sanitize_address]] void futex_wait_cancellable(
    void* word, std::uint32_t value, const timespec* deadline) {
  int type = 0;
  pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, nullptr);
  pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &type);  // NOLINT(concurrency-*): see above
  syscall(SYS_futex, word, FUTEX_WAIT_BITSET_PRIVATE, value, deadline, nullptr, FUTEX_BITSET_MATCH_ANY);
  pthread_setcanceltype(type, nullptr);
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, nullptr);
}

}  // namespace

[[gnu::hot]] time_point coarse_now() noexcept {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return time_point(std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec));
}

void futex_wait(atomic<std::uint32_t>& word, std::uint32_t value, time_point deadline, bool cancellable) {
  // FUTEX_WAIT_BITSET takes an absolute time on CLOCK_MONOTONIC, which is the steady clock.
  const timespec time = as_timespec(deadline.time_since_epoch());
  const timespec* const limit = deadline == never ? nullptr : &time;
  if (cancellable) return futex_wait_cancellable(&word, value, limit);
  syscall(SYS_futex, &word, FUTEX_WAIT_BITSET_PRIVATE, value, limit, nullptr, FUTEX_BITSET_MATCH_ANY);
}

void futex_wake(atomic<std::uint32_t>& word, int threads) noexcept {
  syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, threads, nullptr, nullptr, 0);
}

void sleep_for(duration length) noexcept {
  const timespec time = as_timespec(length);
  syscall(SYS_nanosleep, &time, nullptr);
}

void yield_core() noexcept { sched_yield(); }

std::size_t own_core() noexcept { return static_cast<std::size_t>(sched_getcpu()); }

}  // namespace tasuki::detail
