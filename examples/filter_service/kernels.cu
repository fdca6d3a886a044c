#include <cmath>
#include <cstddef>
#include <tasuki/for_each.hpp>
#include <tasuki/preload.hpp>

#include "filter.hpp"
#include "kernels.hpp"

namespace filter_service {
namespace {

// One output sample from the `tap_count` input samples around it.
TASUKI_HOST_DEVICE float convolve(const float* taps, const float* samples) {
  float sum = 0;
  for (std::size_t k = 0; k != tap_count; ++k) {
#ifdef __CUDA_ARCH__
    // nvcc would fuse the plain expression, and so round differently from the host.
    sum = __fadd_rn(sum, __fmul_rn(taps[k], samples[halo - k]));
#else
    sum += taps[k] * samples[halo - k];
#endif
  }
  return std::isnan(sum) ? float{canonical_nan} : sum;
}

#ifdef __CUDACC__
constexpr unsigned tile_size = 256;
static_assert(tap_count <= tile_size, "each tap is loaded by a thread of its own");

// A block filters one tile, and reads the tile and its halo from global memory once.
__global__ void tiled_filter(filter_job job) {
  __shared__ float taps[tap_count];
  __shared__ float tile[tile_size + halo];

  const std::size_t first = std::size_t{blockIdx.x} * tile_size;
  const std::size_t available = job.filtered.size() + halo - first;
  for (unsigned i = threadIdx.x; i < tile_size + halo && i < available; i += tile_size) {
    tile[i] = job.window[first + i];
  }
  if (threadIdx.x < tap_count) taps[threadIdx.x] = job.taps[threadIdx.x];
  __syncthreads();

  const std::size_t n = first + threadIdx.x;
  if (n < job.filtered.size()) job.filtered[n] = convolve(taps, &tile[threadIdx.x]);
  if (n == 0) job.seen[0] = job.generation[0];
}
#endif

}  // namespace

void preload_kernels(tasuki::runtime& rt) { tasuki::preload(rt); }

void enqueue_filter(tasuki::stream stream, const filter_job& job) {
#ifdef __CUDACC__
  if (stream.backend() == tasuki::backend_kind::cuda) {
    const auto tiles = static_cast<unsigned>((job.filtered.size() + tile_size - 1) / tile_size);
    tiled_filter<<<tiles, tile_size, 0, stream>>>(job);
    return;
  }
#endif
  tasuki::for_each(stream, job.filtered.size(), [job] TASUKI_HOST_DEVICE(std::size_t n) {
    job.filtered[n] = convolve(job.taps.data(), &job.window[n]);
    if (n == 0) job.seen[0] = job.generation[0];
  });
}

}  // namespace filter_service
