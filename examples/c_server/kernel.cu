// The one part that needs nvcc.

#include <cstddef>

__global__ void add_squares(const int* values, int* sums, std::size_t count) {
  const std::size_t i = (std::size_t{blockIdx.x} * blockDim.x) + threadIdx.x;
  if (i < count) sums[i] += values[i] * values[i];
}

extern "C" void launch_add_squares(cudaStream_t stream, const int* values, int* sums, std::size_t count) {
  add_squares<<<static_cast<unsigned>((count + 255) / 256), 256, 0, stream>>>(values, sums, count);
}
