// For kernel_code_test.cpp, which reads this file's machine code for each architecture.

#include <cuda/atomic>

extern "C" {

__device__ int variable[4];

__global__ void plain(int* to, const int* __restrict__ from) { to[threadIdx.x] = *from + to[64] + variable[1]; }
__global__ void volatile_load(int* to, const volatile int* from) { *to = *from; }
__global__ void volatile_store(volatile int* to) { *to = 1; }
__global__ void release(int* to) {
  cuda::atomic_ref<int, cuda::thread_scope_device>(*to).store(1, cuda::memory_order_release);
}
__global__ void reductions(int* to, float* sum) {
  atomicAdd(to + threadIdx.x, 1);
  atomicAdd(sum + threadIdx.x, 1);
}
__global__ void exchange(int* to) { to[1] = atomicCAS(to + threadIdx.x, 0, 1); }
__global__ void system_fence(int* to) {
  __threadfence_system();
  *to = 1;
}
}
