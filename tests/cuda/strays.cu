#include <thrust/execution_policy.h>
#include <thrust/for_each.h>

#include <array>

#include "cuda/strays.hpp"

namespace tasuki::testing {
namespace {

__global__ void add_one(words to) { ++to[threadIdx.x]; }

struct increment {
  __device__ void operator()(word& each) const { ++each; }
};

dim3 block_for(words to) { return {static_cast<unsigned>(to.size())}; }

using launcher = cudaError_t (*)(const void*, dim3, dim3, void**, std::size_t, cudaStream_t);

void launch_by(launcher launch, words to) {
  void* argument = &to;
  launch(reinterpret_cast<const void*>(add_one), dim3(1), block_for(to), &argument, 0, nullptr);
}

void launch_with_config(words to) {
  const cudaLaunchConfig_t config{dim3(1), block_for(to), 0, nullptr, nullptr, 0};
  cudaLaunchKernelEx(&config, add_one, to);
}

void through_the_host(words to) {
  std::vector<word> copy(to.size());
  cudaMemcpy(copy.data(), to.data(), to.size_bytes(), cudaMemcpyDeviceToHost);
  for (word& each : copy) ++each;
  cudaMemcpyAsync(to.data(), copy.data(), to.size_bytes(), cudaMemcpyHostToDevice);
  cudaStreamSynchronize(nullptr);
}

void by_a_graph_of_its_own(words to) {
  cudaGraph_t captured = nullptr;
  cudaGraphExec_t executable = nullptr;
  cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeThreadLocal);
  add_one<<<1, block_for(to), 0, cudaStreamPerThread>>>(to);
  cudaStreamEndCapture(cudaStreamPerThread, &captured);
  cudaGraphInstantiate(&executable, captured, 0);
  cudaGraphLaunch(executable, nullptr);
  cudaGraphExecDestroy(executable);
  cudaGraphDestroy(captured);
}

strays all(const char* name) {
  return {name,
          {{"null", [](words to) { add_one<<<1, block_for(to)>>>(to); }},
           {"legacy", [](words to) { add_one<<<1, block_for(to), 0, cudaStreamLegacy>>>(to); }},
           {"per_thread", [](words to) { add_one<<<1, block_for(to), 0, cudaStreamPerThread>>>(to); }},
           {"launch_kernel", [](words to) { launch_by(cudaLaunchKernel, to); }},
           {"cooperative", [](words to) { launch_by(cudaLaunchCooperativeKernel, to); }},
           {"config", launch_with_config},
           {"thrust", [](words to) { thrust::for_each_n(thrust::device, to.data(), to.size(), increment{}); }},
           {"copies", through_the_host},
           {"own_graph", by_a_graph_of_its_own}},
          [](runtime& rt) { preload(rt); },
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
          [](gate_words* gate) { hold_stream({backend_kind::cuda, cudaStreamPerThread}, gate); },
#else
          [](gate_words* gate) { hold_stream({backend_kind::cuda, nullptr}, gate); },
#endif
          [](words to) { cudaMemset(to.data(), 0, to.size_bytes()); }};
}

}  // namespace

#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
strays per_thread_strays() { return all("per_thread"); }
#else
strays legacy_strays() { return all("legacy"); }
#endif

}  // namespace tasuki::testing
