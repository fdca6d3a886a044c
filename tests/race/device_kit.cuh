#pragma once

// What the cases in plain CUDA share. They free nothing, since a free synchronises.

#include <cuda_runtime.h>

#include "cases.hpp"

namespace cases {

constexpr int count = 256;
constexpr std::size_t bytes = count * sizeof(int);

static __global__ void put(int* to, int stride = 1) { to[threadIdx.x * stride] = 1; }
static __global__ void move(int* to, const int* from) { to[threadIdx.x] = from[threadIdx.x]; }

inline int* on_device(std::size_t size = 64 * bytes) {
  int* made = nullptr;
  ok(cudaMalloc(&made, size));
  ok(cudaMemset(made, 0, size));
  ok(cudaDeviceSynchronize());
  return made;
}

inline int* pinned(std::size_t size = 64 * bytes) {
  int* made = nullptr;
  ok(cudaMallocHost(&made, size));
  memset(made, 0, size);
  return made;
}

inline int* managed() {
  int* made = nullptr;
  ok(cudaMallocManaged(&made, 64 * bytes));
  memset(made, 0, 64 * bytes);
  return made;
}

inline cudaStream_t make_stream(unsigned flags = cudaStreamNonBlocking) {
  cudaStream_t made = nullptr;
  ok(cudaStreamCreateWithFlags(&made, flags));
  return made;
}

inline cudaEvent_t make_event() {
  cudaEvent_t made = nullptr;
  ok(cudaEventCreate(&made));
  return made;
}

inline cudaEvent_t event_after(cudaStream_t stream) {
  const cudaEvent_t made = make_event();
  ok(cudaEventRecord(made, stream));
  return made;
}

inline void follow(cudaStream_t later, cudaStream_t earlier) {
  ok(cudaStreamWaitEvent(later, event_after(earlier)));
}

/// Two streams that nothing orders, and three arrays on the device.
struct rig {
  cudaStream_t one = make_stream();
  cudaStream_t two = make_stream();
  int* x = on_device();
  int* y = on_device();
  int* z = on_device();

  ~rig() {
    ok(cudaGetLastError());
    ok(cudaDeviceSynchronize());
  }

  void write_x(cudaStream_t on) const { put<<<1, count, 0, on>>>(x); }
  void read_x(cudaStream_t on) const { move<<<1, count, 0, on>>>(y, x); }
};

}  // namespace cases
