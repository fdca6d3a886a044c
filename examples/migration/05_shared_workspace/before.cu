// A mutex covers the enqueue but not the execution, so the threads' streams collide on one workspace.

#include <atomic>
#include <mutex>

#include "../common.hpp"

using namespace example;

__global__ void use_workspace(volatile int* workspace, int* result, int id) {
  *workspace = id;
  work_for(500);
  *result = *workspace;
}

int main() {
  need_gpu();
  int* workspace = nullptr;
  check(cudaMalloc(&workspace, sizeof(int)));
  std::mutex guard;
  std::atomic<int> wrong{0};

  on_threads(4, [&](int id) {
    const cudaStream_t stream = make_stream();
    int* result = nullptr;
    check(cudaMallocHost(&result, sizeof(int)));
    for (int round = 0; round != 50; ++round) {
      {
        const std::lock_guard lock(guard);
        use_workspace<<<1, 1, 0, stream>>>(workspace, result, id);
      }  // the kernel has not even begun
      check(cudaStreamSynchronize(stream));
      wrong += *result != id;
    }
  });

  std::printf("%d of 200 results are another thread's\n", wrong.load());
  return verdict(wrong != 0, "kernels shared the workspace");
}
