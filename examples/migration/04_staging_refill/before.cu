// A pinned staging buffer is refilled while its upload is still waiting or running.

#include "../common.hpp"

using namespace example;

constexpr std::size_t count = 1 << 18;
constexpr int chunks = 48;

__global__ void accumulate(const int* chunk, int* totals) {
  const std::size_t i = (blockIdx.x * std::size_t{blockDim.x}) + threadIdx.x;
  if (i == 0) work_for(1000);
  totals[i] += chunk[i];
}

int main() {
  need_gpu();
  int* staging = nullptr;
  int* chunk = nullptr;
  int* totals = nullptr;
  check(cudaMallocHost(&staging, count * sizeof(int)));
  check(cudaMalloc(&chunk, count * sizeof(int)));
  check(cudaMalloc(&totals, count * sizeof(int)));
  const cudaStream_t stream = make_stream();
  check(cudaMemsetAsync(totals, 0, count * sizeof(int), stream));

  for (int number = 1; number <= chunks; ++number) {
    std::fill_n(staging, count, number);  // the last upload has not read it yet
    check(cudaMemcpyAsync(chunk, staging, count * sizeof(int), cudaMemcpyHostToDevice, stream));
    accumulate<<<count / 256, 256, 0, stream>>>(chunk, totals);
  }

  check(cudaMemcpyAsync(staging, totals, count * sizeof(int), cudaMemcpyDeviceToHost, stream));
  check(cudaStreamSynchronize(stream));
  const int expected = chunks * (chunks + 1) / 2;
  std::printf("the first total is %d, and should be %d\n", staging[0], expected);
  return verdict(std::count(staging, staging + count, expected) != count, "uploads carried later chunks");
}
