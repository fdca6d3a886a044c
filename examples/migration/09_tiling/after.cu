// Addition and convolution at any length, each from global memory and through a tile, checked and timed.

#include <random>
#include <tasuki/tasuki.hpp>

#include "../common.hpp"

using namespace example;

using input = tasuki::device_span<const int>;
using output = tasuki::device_span<int>;

constexpr int block = 256;
constexpr int max_radius = 64;

/// Zero beyond both ends.
template <class Span>
__host__ __device__ int at(const Span& values, int i) {
  return i >= 0 && i < static_cast<int>(values.size()) ? values[i] : 0;
}

__global__ void add(input a, input b, output out, int /*radius*/) {
  const unsigned i = (blockIdx.x * block) + threadIdx.x;
  if (i < out.size()) out[i] = a[i] + b[i];
}

__global__ void add_tiled(input a, input b, output out, int /*radius*/) {
  __shared__ int tiles[2][block];
  const int i = (blockIdx.x * block) + threadIdx.x;
  tiles[0][threadIdx.x] = at(a, i);
  tiles[1][threadIdx.x] = at(b, i);
  __syncthreads();
  if (i < static_cast<int>(out.size())) out[i] = tiles[0][threadIdx.x] + tiles[1][threadIdx.x];
}

__global__ void convolve(input in, input taps, output out, int radius) {
  const int i = (blockIdx.x * block) + threadIdx.x;
  int sum = 0;
  for (int k = 0; k <= 2 * radius; ++k) sum += taps[k] * at(in, i + k - radius);
  if (i < static_cast<int>(out.size())) out[i] = sum;
}

__global__ void convolve_tiled(input in, input taps, output out, int radius) {
  __shared__ int tile[block + (2 * max_radius)];
  const int first = blockIdx.x * block;
  for (int t = threadIdx.x; t < block + (2 * radius); t += block) tile[t] = at(in, first + t - radius);
  __syncthreads();  // threads beyond the end load too, and so must not have left
  int sum = 0;
  for (int k = 0; k <= 2 * radius; ++k) sum += taps[k] * tile[threadIdx.x + k];
  if (first + threadIdx.x < out.size()) out[first + threadIdx.x] = sum;
}

using kernel = void (*)(input, input, output, int);

/// Runs both kernels, prints their times for a long input, and says whether they gave what the host does. A
/// radius of zero means addition.
bool compare(tasuki::runtime& rt, kernel plain, kernel tiled, int count, int radius) {
  std::vector<int> values(count + (2 * max_radius) + 1);
  std::ranges::generate(values,
                        [random = std::minstd_rand()]() mutable { return static_cast<int>(random() % 100); });
  const auto in = rt.make_buffer<int>(values.size());
  rt.with(overwrites(in)).copy_from(values);
  const input first(values.data(), count);
  std::vector<int> expected(count);
  for (int i = 0; i != count; ++i) {
    if (radius == 0) expected[i] = values[i] + values[i + 1];
    for (int k = 0; radius != 0 && k <= 2 * radius; ++k)
      expected[i] += values[k + 1] * at(first, i + k - radius);
  }

  bool right = true;
  std::vector<double> microseconds;
  for (const kernel each : {plain, tiled}) {
    const auto out = rt.make_buffer<int>(count);
    const auto call = rt.with(reads(in.slice(0, count)), reads(in.slice(1, values.size() - 1)), writes(out));
    const auto run = [&](int times) {
      const auto body = [&](tasuki::stream s, input a, input b, output to) {
        for (int i = 0; i != times; ++i) each<<<(count + block - 1) / block, block, 0, s>>>(a, b, to, radius);
      };
      call.launch(body).wait();
    };
    run(1);
    microseconds.push_back(1000 * milliseconds_of([&] { run(100); }) / 100);
    right = right && std::ranges::equal(out.host_read(), expected);
  }
  if (count > 1'000'000) {
    std::printf("%s, radius %2d: %6.1f us from global memory, %6.1f us tiled\n",
                radius == 0 ? "addition   " : "convolution", radius, microseconds[0], microseconds[1]);
  }
  return right;
}

int main() {
  need_gpu();
  tasuki::runtime rt;
  bool right = true;
  for (const int count : {1, 255, 257, 1000, 4'000'037}) {
    right = compare(rt, add, add_tiled, count, 0) && right;
    for (const int radius : {1, 8, max_radius})
      right = compare(rt, convolve, convolve_tiled, count, radius) && right;
  }
  return verdict(!right, "a value is wrong");
}
