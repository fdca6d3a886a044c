#pragma once

// Threads that run one at a time, on a virtual clock. A thread can lose its turn at each step, and nowhere
// else.

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>

namespace sim {

using thread_id = std::size_t;
inline constexpr std::size_t max_threads = 64;

using moment = std::chrono::steady_clock::time_point;
using std::chrono::nanoseconds;

/// When each schedule begins. It is not zero, which the library takes for long ago.
inline constexpr moment dawn(std::chrono::hours(1));

/// Returns when `main` and all the threads that it started have ended.
void run_threads(std::function<void()> main);

thread_id start_thread(std::string_view name, std::function<void()> run);
void join_thread(thread_id thread);

thread_id self() noexcept;
const char* name_of(thread_id thread) noexcept;
std::size_t live_threads() noexcept;

moment now() noexcept;
std::uint64_t steps() noexcept;

/// The steps around an operation on an atomic. Only one that changed the value has a step after it.
void before_access(const void* address) noexcept;
void after_change() noexcept;

/// Between these no step counts. They nest.
void stop_stepping() noexcept;
void resume_stepping() noexcept;

/// For each round of a spin. The first yields only now and then, so that spins also run out.
void relax() noexcept;
void yield() noexcept;

/// Sleeps until `wake` or the deadline. It may return for no reason. The caller must then look at its condition
/// and, unless that holds, come back without changing any atomic.
void sleep_on(const void* word, moment deadline) noexcept;
void wake(const void* word, int threads_to_wake) noexcept;

/// For the rest of the schedule a wake-up may come late. One that never comes is still a hang.
void allow_late_wake_ups() noexcept;

/// A sleep between two looks at something, perhaps by a thread that still owes another a wake-up.
void nap(nanoseconds length) noexcept;
/// The time that a scenario's own work takes.
void pause(nanoseconds length) noexcept;

/// Sleeps until all other threads sleep with no deadline.
void await_idleness() noexcept;

/// For a report: calls `visit` on the stack of each thread. The schedule cannot go on afterwards.
void visit_threads(void (*visit)());

}  // namespace sim
