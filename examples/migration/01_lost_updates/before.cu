// A pthread writes managed memory while a kernel increments it.

#include "../common.hpp"

using namespace example;

constexpr int rounds = 200;

__global__ void increment(volatile int* counter) {
  const int seen = *counter;
  work_for(200);
  *counter = seen + 1;
}

int main() {
  need_gpu();
  int* counter = nullptr;
  check(cudaMallocManaged(&counter, sizeof(int)));
  *counter = 0;
  const cudaStream_t stream = make_stream();

  on_threads(2, [&](int id) {
    for (int i = 0; i != rounds; ++i) {
      if (id == 0) {
        increment<<<1, 1, 0, stream>>>(counter);
      } else {
        *counter += 1;  // between a kernel's read and its write
      }
      work_for(200);
    }
  });
  check(cudaStreamSynchronize(stream));

  std::printf("%d of %d increments arrived\n", *counter, 2 * rounds);
  return verdict(*counter != 2 * rounds, "updates were lost");
}
