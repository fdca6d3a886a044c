// Two races between the threads of one block. Run it under `compute-sanitizer --tool racecheck`.

#include "../common.hpp"

using namespace example;

constexpr int threads = 256;

__global__ void sum(int* result) {
  __shared__ volatile int total;
  if (threadIdx.x == 0) total = 0;
  total = total + 1;  // every thread at once, and perhaps before the zero
  if (threadIdx.x == 0) *result = total;
}

__global__ void pass_on(int* values) {
  __shared__ volatile int slots[threads];
  work_for(threadIdx.x / 32 * 5);
  slots[threadIdx.x] = static_cast<int>(threadIdx.x) + 1000;
  values[threadIdx.x] = slots[(threadIdx.x + 1) % threads];  // the neighbour may not have written yet
}

int main() {
  need_gpu();
  int* found = nullptr;
  check(cudaMallocHost(&found, (threads + 1) * sizeof(int)));
  sum<<<1, threads>>>(found + threads);
  pass_on<<<1, threads>>>(found);
  check(cudaDeviceSynchronize());

  int wrong = 0;
  for (int i = 0; i != threads; ++i) wrong += found[i] != ((i + 1) % threads) + 1000;
  std::printf("the sum is %d of %d, and %d neighbours' values are wrong\n", found[threads], threads, wrong);
  return verdict(found[threads] != threads || wrong != 0, "threads raced in shared memory");
}
