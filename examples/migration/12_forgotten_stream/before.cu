// A kernel is launched without its stream, so nothing orders it with the copies around it.

#include "../common.hpp"

using namespace example;

constexpr std::size_t count = 256;
constexpr int requests = 50;

__global__ void add_one(int* values) {
  work_for(1000);
  values[threadIdx.x] += 1;
}

int main() {
  need_gpu();
  int* staging = nullptr;
  int* values = nullptr;
  check(cudaMallocHost(&staging, count * sizeof(int)));
  check(cudaMalloc(&values, count * sizeof(int)));
  const cudaStream_t stream = make_stream();

  int wrong = 0;
  for (int number = 0; number != requests; ++number) {
    std::fill_n(staging, count, 10 * number);
    check(cudaMemcpyAsync(values, staging, count * sizeof(int), cudaMemcpyHostToDevice, stream));
    add_one<<<1, count>>>(values);  // on the default stream
    check(cudaMemcpyAsync(staging, values, count * sizeof(int), cudaMemcpyDeviceToHost, stream));
    check(cudaStreamSynchronize(stream));
    wrong += staging[0] != (10 * number) + 1;
  }
  std::printf("%d of %d replies were wrong\n", wrong, requests);
  return verdict(wrong != 0, "the copies did not wait for the kernel");
}
