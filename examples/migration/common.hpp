#pragma once

// What the examples share that is not their point: a stand-in for slow work, clocks, and the exit statuses.

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <source_location>
#include <thread>
#include <vector>

namespace example {

enum status : std::uint8_t { sound = 0, fault_shown = 1, broken = 2, skipped = 77 };

inline status verdict(bool faulty, const char* fault) {
  std::printf("%s%s\n", faulty ? "FAULT: " : "ok", faulty ? fault : "");
  return faulty ? fault_shown : sound;
}

inline double milliseconds_of(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

inline double p99_microseconds_of(int calls, const std::function<void()>& work) {
  std::vector<double> times(static_cast<std::size_t>(calls));
  for (double& each : times) each = 1000 * milliseconds_of(work);
  std::ranges::sort(times);
  return times[times.size() * 99 / 100];
}

/// Runs `work(0)` to `work(count - 1)` on a pthread each, and joins them.
inline void on_threads(int count, const std::function<void(int)>& work) {
  std::vector<std::jthread> threads(static_cast<std::size_t>(count));
  int id = 0;
  for (std::jthread& each : threads) each = std::jthread(work, id++);
}

/// Stands for real work, in a kernel or on the host.
#ifdef __CUDACC__
__host__ __device__
#endif
    inline void
    work_for(unsigned microseconds) {
#ifdef __CUDA_ARCH__
  const auto now = [] {
    std::uint64_t nanoseconds = 0;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds)::"memory");
    return nanoseconds;
  };
  for (const std::uint64_t start = now(); now() - start < microseconds * 1000ULL;) __nanosleep(500);
#else
  std::this_thread::sleep_for(std::chrono::microseconds(microseconds));
#endif
}

#ifdef __CUDACC__
inline void check(cudaError_t result, std::source_location where = std::source_location::current()) {
  if (result == cudaSuccess) return;
  std::fprintf(stderr, "%s:%u: %s\n", where.file_name(), where.line(), cudaGetErrorString(result));
  std::_Exit(broken);
}

inline void need_gpu() {
  if (int count = 0; cudaGetDeviceCount(&count) == cudaSuccess) return;
  std::puts("skipped: this example needs a GPU");
  std::exit(skipped);
}

inline cudaStream_t make_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}
#endif

}  // namespace example
