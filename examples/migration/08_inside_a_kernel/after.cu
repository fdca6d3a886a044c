// The library orders jobs, not the threads within a kernel. Those need CUDA's own barriers and atomics.

#include <tasuki/tasuki.hpp>

#include "../common.hpp"

using namespace example;

constexpr int threads = 256;

__global__ void sum(tasuki::device_span<int> result) {
  __shared__ int total;
  if (threadIdx.x == 0) total = 0;
  __syncthreads();
  atomicAdd(&total, 1);
  __syncthreads();
  if (threadIdx.x == 0) result[0] = total;
}

__global__ void pass_on(tasuki::device_span<int> values) {
  __shared__ int slots[threads];
  work_for(threadIdx.x / 32 * 5);
  slots[threadIdx.x] = static_cast<int>(threadIdx.x) + 1000;
  __syncthreads();
  values[threadIdx.x] = slots[(threadIdx.x + 1) % threads];
}

int main() {
  need_gpu();
  tasuki::runtime rt;
  const auto total = rt.make_buffer<int>(1);
  const auto values = rt.make_buffer<int>(threads);
  rt.with(overwrites(total), overwrites(values)).launch([](tasuki::stream s, auto one, auto all) {
    sum<<<1, threads, 0, s>>>(one);
    pass_on<<<1, threads, 0, s>>>(all);
  });

  const auto [found_total, found] = rt.with(reads(total), reads(values)).lease();
  int wrong = 0;
  for (int i = 0; i != threads; ++i) wrong += found[i] != ((i + 1) % threads) + 1000;
  std::printf("the sum is %d of %d, and %d neighbours' values are wrong\n", found_total[0], threads, wrong);
  return verdict(found_total[0] != threads || wrong != 0, "threads raced in shared memory");
}
