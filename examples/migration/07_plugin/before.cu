// A shared library that was written for one thread: it keeps one device buffer for all calls. See host.cpp.

#include "../common.hpp"
#include "plugin.h"

using namespace example;

namespace {

constexpr std::size_t capacity = 1 << 16;
float* samples = nullptr;

__global__ void scale(float* values, std::size_t count, float gain) {
  for (std::size_t i = threadIdx.x; i < count; i += blockDim.x) values[i] *= gain;
}

}  // namespace

int plugin_open() {
  need_gpu();
  return cudaMalloc(&samples, capacity * sizeof(float));
}

int plugin_scale(const float* in, float* out, size_t count, float gain) {
  if (count > capacity) return 1;
  // The default stream orders each of these, but another thread's can come between them.
  if (cudaMemcpy(samples, in, count * sizeof(float), cudaMemcpyHostToDevice) != cudaSuccess) return 1;
  scale<<<1, 256>>>(samples, count, gain);
  return cudaMemcpy(out, samples, count * sizeof(float), cudaMemcpyDeviceToHost);
}

int plugin_close() { return cudaFree(samples); }
