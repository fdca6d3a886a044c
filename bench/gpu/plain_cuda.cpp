#include "gpu/plain_cuda.hpp"

#include <cstring>
#include <stdexcept>

namespace bench {
namespace {

cudaStream_t create_stream(int priority) {
  cudaStream_t stream = nullptr;
  check_cuda(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, priority));
  return stream;
}

}  // namespace

void check_cuda(cudaError_t status, std::source_location where) {
  if (status == cudaSuccess) return;
  throw std::runtime_error(std::string("CUDA failed at ") + where.file_name() + ':' +
                           std::to_string(where.line()) + ": " + cudaGetErrorString(status));
}

std::string open_gpu() {
  if (const cudaError_t status = cudaSetDevice(0); status != cudaSuccess) {
    throw std::runtime_error("no usable GPU: the benchmarks need an NVIDIA card and a driver for CUDA " +
                             std::to_string(CUDART_VERSION / 1000) + " (" + cudaGetErrorString(status) + ')');
  }
  cudaDeviceProp properties{};
  check_cuda(cudaGetDeviceProperties(&properties, 0));
  return std::data(properties.name);
}

plain_stream::plain_stream() : plain_stream(0) {}

plain_stream::plain_stream(int priority) : stream_(create_stream(priority), cudaStreamDestroy) {}

plain_stream plain_stream::urgent() {
  int lowest = 0;
  int highest = 0;
  check_cuda(cudaDeviceGetStreamPriorityRange(&lowest, &highest));
  return plain_stream(highest);
}

void plain_stream::drain() const {
  check_cuda(cudaStreamSynchronize(get()));
  check_cuda(cudaGetLastError());
}

plain_event make_event() {
  cudaEvent_t event = nullptr;
  check_cuda(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  return {event, cudaEventDestroy};
}

void* allocate_device(std::size_t bytes) {
  void* memory = nullptr;
  check_cuda(cudaMalloc(&memory, bytes));
  check_cuda(cudaMemset(memory, 0, bytes));
  check_cuda(cudaDeviceSynchronize());  // cudaMemset returns early, and a plain_stream does not wait for it
  return memory;
}

void* allocate_pinned(std::size_t bytes) {
  void* memory = nullptr;
  check_cuda(cudaHostAlloc(&memory, bytes, cudaHostAllocDefault));
  return std::memset(memory, 0, bytes);
}

}  // namespace bench
