// Tiled kernels that were tried only on one block's worth: the grid drops the tail, and the tile has no halo.

#include "../common.hpp"

using namespace example;

constexpr int block = 256;
constexpr int count = 1000;

__global__ void add(const int* a, const int* b, int* out) {
  const int i = (blockIdx.x * block) + threadIdx.x;
  out[i] = a[i] + b[i];
}

__global__ void convolve(const int* in, int* out) {
  __shared__ int tile[block];
  const int t = threadIdx.x;
  tile[t] = in[(blockIdx.x * block) + t];
  __syncthreads();
  out[(blockIdx.x * block) + t] = (t > 0 ? tile[t - 1] : 0) + tile[t] + (t < block - 1 ? tile[t + 1] : 0);
}

int main() {
  need_gpu();
  int* ones = nullptr;
  check(cudaMallocHost(&ones, 3 * count * sizeof(int)));
  int* const sums = std::fill_n(ones, count, 1);
  int* const smoothed = std::fill_n(sums, count, 0);
  std::fill_n(smoothed, count, 0);

  add<<<count / block, block>>>(ones, ones, sums);
  convolve<<<count / block, block>>>(ones, smoothed);
  check(cudaDeviceSynchronize());

  const auto wrong_sums = count - std::count(sums, sums + count, 2);
  const auto wrong_inner = count - 2 - std::count(smoothed + 1, smoothed + count - 1, 3);
  std::printf("%td sums and %td convolved values are wrong\n", wrong_sums, wrong_inner);
  return verdict(wrong_sums + wrong_inner != 0, "the tail and the tiles' edges are wrong");
}
