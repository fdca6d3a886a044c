#pragma once

#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

#include <array>

inline constexpr unsigned threads = 128;

/// A stack of images, each of which just fills the kernel's dynamic shared memory.
struct stack_shape {
  unsigned images;
  unsigned pixels;

  [[nodiscard]] unsigned shared_bytes() const { return pixels * sizeof(int); }
};
inline constexpr std::array<stack_shape, 4> stacks{{{3, 512}, {7, 256}, {2, 4096}, {9, 128}}};

/// A block sums one image. A tile wider than a warp works through shared memory that the driver reserves.
__global__ void sum_images(const int* stack, int* sums, unsigned pixels) {
  namespace cg = cooperative_groups;
  extern __shared__ int image[];
  const cg::thread_block whole = cg::this_thread_block();
  const auto tile = cg::tiled_partition<64>(whole);
  for (unsigned i = threadIdx.x; i < pixels; i += threads) image[i] = stack[(blockIdx.x * pixels) + i];
  whole.sync();
  if (tile.meta_group_rank() != 0) return;
  int total = 0;
  for (unsigned i = tile.thread_rank(); i < pixels; i += 64) total += image[i];
  total = cg::reduce(tile, total, cg::plus<int>());
  if (tile.thread_rank() == 0) sums[blockIdx.x] = total;
}
