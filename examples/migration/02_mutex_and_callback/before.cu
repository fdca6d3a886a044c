// A thread holds a mutex while it waits for a stream whose host callback wants that mutex. The lock is timed
// only so that the program ends.

#include <mutex>

#include "../common.hpp"

using namespace example;

std::timed_mutex guard;
int total = 0;
bool stuck = false;

__global__ void compute(int* result) { *result = 42; }

void add_to_total(void* result) {
  const std::unique_lock lock(guard, std::chrono::seconds(1));
  stuck = !lock;
  if (lock) total += *static_cast<int*>(result);
}

int main() {
  need_gpu();
  int* result = nullptr;
  check(cudaMallocHost(&result, sizeof(int)));
  const cudaStream_t stream = make_stream();
  {
    const std::lock_guard lock(guard);
    compute<<<1, 1, 0, stream>>>(result);
    check(cudaLaunchHostFunc(stream, add_to_total, result));
    check(cudaStreamSynchronize(stream));  // waits for the callback, which waits for us
  }
  std::printf("the total is %d, and should be 42\n", total);
  return verdict(stuck, "the callback and the thread waited for each other");
}
