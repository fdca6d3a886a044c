// cuBLAS, Thrust and CUB from eight threads, with no lock and no hidden synchronisation. Needs a GPU.

#include <cublas_v2.h>
#include <thrust/execution_policy.h>
#include <thrust/sort.h>

#include <algorithm>
#include <cstdio>
#include <cub/device/device_reduce.cuh>
#include <functional>
#include <future>
#include <memory>
#include <numeric>
#include <stdexcept>
#include <tasuki/tasuki.hpp>
#include <vector>

namespace {

constexpr int side = 64;
constexpr int cells = side * side;

void expect(bool holds, const char* otherwise) {
  if (!holds) throw std::runtime_error(otherwise);
}

/// What one stream needs. Its calls run one after another, so they can all use the same workspace.
class toolbox {
 public:
  static constexpr std::size_t workspace_bytes = 8 << 20;

  explicit toolbox(tasuki::stream s) {
    void* memory = nullptr;
    expect(cudaMallocAsync(&memory, workspace_bytes, s) == cudaSuccess, "no memory for a workspace");
    workspace_.reset(memory);
    cublasHandle_t handle = nullptr;
    expect(cublasCreate(&handle) == CUBLAS_STATUS_SUCCESS, "cublasCreate failed");
    blas_.reset(handle);
    // In this order: setting the stream discards the workspace.
    expect(cublasSetStream(handle, s) == CUBLAS_STATUS_SUCCESS &&
               cublasSetWorkspace(handle, memory, workspace_bytes) == CUBLAS_STATUS_SUCCESS,
           "cuBLAS refused its stream or workspace");
  }

  [[nodiscard]] cublasHandle_t blas() const { return blas_.get(); }

  // As Thrust's allocator, for algorithms that take one block at a time. Its own would call cudaMalloc and
  // cudaFree, which stall every thread.
  using value_type = char;
  char* allocate(std::ptrdiff_t bytes) const {
    expect(static_cast<std::size_t>(bytes) <= workspace_bytes, "the workspace is too small");
    return static_cast<char*>(workspace_.get());
  }
  void deallocate(char* /*block*/, std::size_t /*bytes*/) const {}

 private:
  std::unique_ptr<void, decltype(&cudaFree)> workspace_{nullptr, cudaFree};
  std::unique_ptr<cublasContext, decltype(&cublasDestroy)> blas_{nullptr, cublasDestroy};
};

/// Squares a matrix, sorts the result's cells, and sums them.
void square_sort_sum(tasuki::stream s, toolbox& tools, tasuki::device_span<const float> matrix,
                     tasuki::device_span<float> sorted, tasuki::device_span<float> sum) {
  const float one = 1;
  const float zero = 0;
  expect(cublasSgemm(tools.blas(), CUBLAS_OP_N, CUBLAS_OP_N, side, side, side, &one, matrix.data(), side,
                     matrix.data(), side, &zero, sorted.data(), side) == CUBLAS_STATUS_SUCCESS,
         "cublasSgemm failed");
  thrust::sort(thrust::cuda::par_nosync(tools).on(s), sorted.data(), sorted.data() + cells);

  std::size_t bytes = 0;
  expect(cub::DeviceReduce::Sum(nullptr, bytes, sorted.data(), sum.data(), cells, s) == cudaSuccess &&
             cub::DeviceReduce::Sum(tools.allocate(static_cast<std::ptrdiff_t>(bytes)), bytes, sorted.data(),
                                    sum.data(), cells, s) == cudaSuccess,
         "CUB failed");
}

/// Small whole numbers, so that every sum is exact.
void fill_and_predict(std::span<float> matrix, std::size_t seed, std::vector<float>& sorted) {
  for (std::size_t i = 0; i != cells; ++i) matrix[i] = static_cast<float>(((i * i) + seed) % 7);
  sorted.assign(cells, 0);
  for (std::size_t i = 0; i != cells; ++i) {
    for (std::size_t k = 0; k != side; ++k)
      sorted[i] += matrix[(k * side) + (i % side)] * matrix[(i / side * side) + k];
  }
  std::ranges::sort(sorted);
}

__global__ void stay_busy() {
  for (int milliseconds = 0; milliseconds != 500; ++milliseconds) __nanosleep(1'000'000);
}

void serve(tasuki::runtime& rt, const tasuki::per_stream<toolbox>& tools, std::size_t seed,
           bool behind_slow_work) {
  const auto matrix = rt.make_buffer<float>(cells);
  const auto sorted = rt.make_buffer<float>(cells);
  const auto sum = rt.make_buffer<float>(1);
  std::vector<float> expected;
  {
    const auto cells_of = matrix.host_overwrite();
    fill_and_predict(cells_of.span(), seed, expected);
  }
  rt.with(reads(matrix), overwrites(sorted), overwrites(sum)).launch([&](tasuki::stream s, auto... spans) {
    if (behind_slow_work) stay_busy<<<1, 1, 0, s>>>();
    square_sort_sum(s, tools[s], spans...);
    if (behind_slow_work)
      expect(cudaStreamQuery(s) == cudaErrorNotReady, "a library call waited for its stream");
  });
  expect(std::ranges::equal(sorted.host_read(), expected), "a product is wrong");
  expect(sum.host_read()[0] == std::accumulate(expected.begin(), expected.end(), 0.0F), "a sum is wrong");
}

}  // namespace

int main() try {
  tasuki::runtime rt;
  if (rt.backend() != tasuki::backend_kind::cuda) {
    std::puts("skipped: this example needs a GPU");
    return 77;
  }
  tasuki::preload(rt);
  const tasuki::per_stream<toolbox> tools(rt);

  std::vector<std::future<void>> threads;
  for (std::size_t thread = 0; thread != 8; ++thread) {
    threads.push_back(std::async(std::launch::async, [&, thread] {
      for (std::size_t round = 0; round != 50; ++round) serve(rt, tools, thread + round, false);
    }));
  }
  for (auto& each : threads) each.get();

  serve(rt, tools, 0, false);  // this thread's stream may have no toolbox yet, and making one can wait
  serve(rt, tools, 1, true);
  std::printf("402 products checked on %s, and no body waited\n", rt.device_name().c_str());
  return 0;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "cuda_libraries: %s\n", failure.what());
  return 1;
}
