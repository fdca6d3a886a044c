// One executable graph, whose kernel's dynamic shared memory is changed in place for each stack. Before
// CUDA 13.4 that hangs or faults on compute capability 8.6 and 8.9 (NVIDIA bug 6090062). Other cards show
// nothing.

#include "../common.hpp"
#include "sum_images.cuh"

using namespace example;

int main() {
  need_gpu();
  int* stack = nullptr;
  int* sums = nullptr;
  check(cudaMallocHost(&stack, 8192 * sizeof(int)));
  check(cudaMallocHost(&sums, 16 * sizeof(int)));
  std::fill_n(stack, 8192, 1);
  const cudaStream_t stream = make_stream();
  cudaGraph_t graph = nullptr;
  cudaGraphNode_t node = nullptr;
  cudaGraphExec_t executable = nullptr;
  check(cudaGraphCreate(&graph, 0));

  for (stack_shape shape : stacks) {
    std::array<void*, 3> arguments{&stack, &sums, &shape.pixels};
    const cudaKernelNodeParams kernel{reinterpret_cast<void*>(sum_images),
                                      shape.images,
                                      threads,
                                      shape.shared_bytes(),
                                      arguments.data(),
                                      nullptr};
    if (executable == nullptr) {
      check(cudaGraphAddKernelNode(&node, graph, nullptr, 0, &kernel));
      check(cudaGraphInstantiate(&executable, graph));
    } else {
      check(cudaGraphExecKernelNodeSetParams(executable, node, &kernel));  // with another size
    }
    check(cudaGraphLaunch(executable, stream));

    for (int waited = 0; waited != 5000 && cudaStreamQuery(stream) == cudaErrorNotReady; ++waited)
      work_for(1000);
    if (cudaStreamQuery(stream) != cudaSuccess ||
        std::count(sums, sums + shape.images, shape.pixels) != shape.images) {
      verdict(true, "the kernel hung, faulted or gave a wrong sum");
      std::fflush(stdout);
      std::_Exit(fault_shown);  // an orderly exit would wait for a kernel that hangs
    }
  }
  std::puts("this card and driver do not have the fault");
  return sound;
}
