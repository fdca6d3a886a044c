// Two threads allocate and free for each request. A bystander with tiny requests of its own pays for it.

#include <atomic>

#include "../common.hpp"

using namespace example;

__global__ void serve(int* memory, unsigned microseconds) {
  work_for(microseconds);
  *memory = 1;
}

int main() {
  need_gpu();
  int* own = nullptr;
  check(cudaMalloc(&own, sizeof(int)));
  const cudaStream_t own_stream = make_stream();
  const auto bystander = [&] {
    return p99_microseconds_of(500, [&] {
      serve<<<1, 1, 0, own_stream>>>(own, 0);
      check(cudaStreamSynchronize(own_stream));
    });
  };
  const double alone = bystander();

  double beside = 0;
  std::atomic<int> requests{0};
  std::atomic<bool> done{false};
  on_threads(3, [&](int id) {
    if (id == 0) {
      while (requests < 4) std::this_thread::yield();
      beside = bystander();
      done = true;
    }
    for (const cudaStream_t stream = make_stream(); !done; ++requests) {
      int* scratch = nullptr;
      check(cudaMalloc(&scratch, 4 << 20));
      serve<<<1, 1, 0, stream>>>(scratch, id * 2000);
      check(cudaStreamSynchronize(stream));
      check(cudaFree(scratch));  // waits for the other thread's kernel, and holds up everybody meanwhile
    }
  });

  std::printf("the bystander's p99 is %.0f us alone, and %.0f us beside the others\n", alone, beside);
  return verdict(beside > 10 * alone, "the bystander is stalled");
}
