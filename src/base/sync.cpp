#include "base/sync.hpp"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <ctime>
#include <tasuki/detail/time.hpp>

namespace tasuki::detail {
namespace {

thread_local bool last_yield_was_taken = false;

void futex_wake(void* word, int count) noexcept {
  syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, count, nullptr, nullptr, 0);
}

// FUTEX_WAIT_BITSET takes an absolute time on CLOCK_MONOTONIC, which is the steady clock.
void futex_wait(void* word, std::uint32_t value, const timespec* deadline) {
  syscall(SYS_futex, word, FUTEX_WAIT_BITSET_PRIVATE, value, deadline, nullptr, FUTEX_BITSET_MATCH_ANY);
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

bool yield_if_wise(time_point now) noexcept {
  constexpr std::chrono::microseconds two_switches(2);
  constexpr std::chrono::milliseconds time_slice(2);
  constexpr std::chrono::milliseconds abstention(50);
  static thread_local time_point not_before;
  if (now < not_before) return false;
  sched_yield();
  const time_point back = clock::now();
  last_yield_was_taken = back - now > two_switches;
  if (back - now > time_slice) not_before = back + abstention;
  return true;
}

bool core_is_shared() noexcept { return last_yield_was_taken; }

void nap() noexcept {
  constexpr timespec length{0, 50'000};
  syscall(SYS_nanosleep, &length, nullptr);
}

void spin_lock::lock_contended() noexcept {
  poll_until([this] { return !held_.load() && !held_.exchange(true); });
}

void mutex::lock_contended() noexcept {
  constexpr int spins = 200;
  for (int i = 0; i != spins; ++i) {
    if (state_.load() == free && try_lock()) return;
    relax_cpu();
  }
  while (state_.exchange(contended) != free) futex_wait(&state_, contended, nullptr);
}

void mutex::wake_one() noexcept { futex_wake(&state_, 1); }

void bell::sleep(std::uint32_t rings, time_point deadline, bool cancellable) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(deadline.time_since_epoch());
  const timespec time{seconds.count(), (deadline.time_since_epoch() - seconds).count()};
  const timespec* limit = deadline == never ? nullptr : &time;
  if (cancellable) {
    futex_wait_cancellable(&rings_, rings, limit);
  } else {
    futex_wait(&rings_, rings, limit);
  }
}

void bell::wake(int count) noexcept {
  ++rings_;
  futex_wake(&rings_, count);
}

time_point deadline_after(std::chrono::nanoseconds limit) noexcept {
  return limit == std::chrono::nanoseconds::max() ? never : clock::now() + limit;
}

}  // namespace tasuki::detail
