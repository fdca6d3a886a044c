// The host beside kernels, stream-ordered allocation, and kernels inside cuBLAS.

#include <cublas_v2.h>

#include "device_kit.cuh"

using namespace cases;

namespace {

RACE_CASE(managed_result_read_early, host) {
  const rig r;
  int* const shared = managed();
  put<<<1, count, 0, r.one>>>(shared);
  if (mended) ok(cudaStreamSynchronize(r.one));
  peek(shared + 7);
}

RACE_CASE(managed_input_changed_early, host) {
  const rig r;
  int* const shared = managed();
  move<<<1, count, 0, r.one>>>(r.x, shared);
  peek(shared);
  if (mended) ok(cudaEventSynchronize(event_after(r.one)));
  shared[count - 1] = 2;
}

RACE_CASE(mapped_elements_interleaved, host) {
  const rig r;
  volatile int* const shared = pinned();
  put<<<1, count, 0, r.one>>>(const_cast<int*>(shared), 2);
  for (int i = 1; i < 2 * count; i += 2) shared[i] = 2;
  if (!mended) shared[count] = 2;
}

RACE_CASE(download_read_early, host) {
  const rig r;
  int* const staging = pinned();
  ok(cudaMemcpyAsync(staging, r.x, bytes, cudaMemcpyDefault, r.one));
  ok(cudaStreamSynchronize(mended ? r.one : r.two));
  peek(staging);
}

__global__ void slow_put(int* to) {
  for (const long long start = clock64(); clock64() - start < 500'000'000;) {
  }
  *to = 1;
}

RACE_CASE(result_of_a_long_kernel, host) {
  const rig r;
  int* const shared = managed();
  slow_put<<<1, 1, 0, r.one>>>(shared);
  if (mended) ok(cudaDeviceSynchronize());
  peek(shared);
}

RACE_CASE(host_function_on_another_stream, host) {
  const rig r;
  int* const shared = pinned();
  put<<<1, count, 0, r.one>>>(shared);
  const cudaStream_t on = mended ? r.one : r.two;
  ok(cudaLaunchHostFunc(on, [](void* at) { peek(static_cast<int*>(at)); }, shared));
  ok(cudaStreamSynchronize(on));
}

RACE_CASE(host_function_fills_for_an_upload, host) {
  const rig r;
  int* const staging = pinned();
  const auto fill = [&] { ok(cudaLaunchHostFunc(r.one, [](void* at) { memset(at, 1, bytes); }, staging)); };
  for (int round = 0; round != 20; ++round) {
    if (mended) fill();
    ok(cudaMemcpyAsync(r.x, staging, bytes, cudaMemcpyDefault, mended ? r.one : r.two));
    if (!mended) fill();
  }
  ok(cudaStreamSynchronize(r.one));
}

int* from_pool(cudaStream_t on) {
  int* made = nullptr;
  ok(cudaMallocAsync(&made, bytes, on));
  return made;
}

RACE_CASE(freed_on_another_stream, lifetime) {
  const rig r;
  int* const block = from_pool(r.one);
  put<<<1, count, 0, r.one>>>(block);
  if (mended) follow(r.two, r.one);
  ok(cudaFreeAsync(block, r.two));
}

RACE_CASE(used_before_its_allocation, lifetime) {
  const rig r;
  int* const block = from_pool(r.one);
  if (mended) follow(r.two, r.one);
  put<<<1, count, 0, r.two>>>(block);
}

RACE_CASE(used_after_its_free, lifetime) {
  const rig r;
  from_pool(r.one);  // so that the pool keeps its memory
  int* const block = from_pool(r.one);
  if (!mended) ok(cudaFreeAsync(block, r.one));
  put<<<1, count, 0, r.one>>>(block);
  if (mended) ok(cudaFreeAsync(block, r.one));
}

RACE_CASE(reused_while_read, lifetime) {
  const rig r;
  int* const block = from_pool(r.one);
  follow(r.two, r.one);
  move<<<1, count, 0, r.two>>>(r.x, block);
  if (mended) follow(r.one, r.two);
  ok(cudaFreeAsync(block, r.one));
  put<<<1, count, 0, r.one>>>(from_pool(r.one));
}

RACE_CASE(plain_free_of_pool_memory, lifetime) {
  const rig r;
  int* const block = from_pool(r.one);
  put<<<1, count, 0, r.one>>>(block);
  if (mended) ok(cudaStreamSynchronize(r.one));
  ok(cudaFree(block));
}

CLEAN_CASE(pool_serves_two_streams) {
  const rig r;
  for (int round = 0; round != 20; ++round) {
    const cudaStream_t on = round % 2 == 0 ? r.one : r.two;
    int* const block = from_pool(on);
    put<<<1, count, 0, on>>>(block);
    ok(cudaFreeAsync(block, on));
  }
}

RACE_CASE(input_of_a_matrix_product, streams) {
  const rig r;
  constexpr int n = 512;
  constexpr std::size_t size = n * n * sizeof(float);
  const auto matrix = [] { return reinterpret_cast<float*>(on_device(size)); };
  float* const a = matrix();
  float* const b = matrix();
  float* const c = matrix();
  cublasHandle_t blas = nullptr;
  ok(cublasCreate(&blas));
  ok(cublasSetStream(blas, r.one));
  const float one = 1;
  ok(cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, n, n, n, &one, a, n, b, n, &one, c, n));
  if (mended) follow(r.two, r.one);
  ok(cudaMemsetAsync(b, 0, size, r.two));
}

}  // namespace
