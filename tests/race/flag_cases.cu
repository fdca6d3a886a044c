// Atomics, flags and stream memory operations.

#include <cuda.h>

#include <cuda/atomic>

#include "device_kit.cuh"

using namespace cases;

namespace {

using flag = cuda::atomic_ref<int, cuda::thread_scope_system>;

CUdeviceptr address_of(const int* word) { return reinterpret_cast<CUdeviceptr>(word); }

__global__ void add_atomically(int* total) { atomicAdd(total, 1); }

__global__ void put_and_raise(int* data, int* raised) {
  *data = 1;
  flag(*raised).store(1, cuda::memory_order_release);
}

__global__ void await_and_move(int* raised, int* to, const int* from) {
  for (const long long start = clock64(); flag(*raised).load(cuda::memory_order_acquire) == 0;) {
    if (clock64() - start > 20'000'000'000) __trap();
  }
  *to = *from;
}

__global__ void add_under_lock(int* lock, int* total) {
  while (atomicCAS(lock, 0, 1) != 0) {
  }
  __threadfence();
  ++*total;
  __threadfence();
  atomicExch(lock, 0);
}

/// To load a kernel while another spins can deadlock.
template <class... Kernels>
void load(Kernels... all) {
  cudaFuncAttributes unused{};
  (ok(cudaFuncGetAttributes(&unused, all)), ...);
}

RACE_CASE(counter_cleared_beside_atomics, streams) {
  const rig r;
  add_atomically<<<1, count, 0, r.one>>>(r.x);
  add_atomically<<<1, count, 0, r.two>>>(r.x);
  if (!mended) ok(cudaMemsetAsync(r.x, 0, sizeof(int), r.two));
}

RACE_CASE(counter_orders_nothing, streams) {
  const rig r;
  r.write_x(r.one);
  for (const cudaStream_t each : {r.one, r.two}) add_atomically<<<1, count, 0, each>>>(r.z);
  if (mended) follow(r.two, r.one);
  r.read_x(r.two);
}

RACE_CASE(managed_counter_read_early, host) {
  const rig r;
  int* const total = managed();
  add_atomically<<<1, count, 0, r.one>>>(total);
  if (mended) ok(cudaStreamSynchronize(r.one));
  peek(total);
}

RACE_CASE(lock_in_device_memory, streams) {
  const rig r;
  add_under_lock<<<1, 1, 0, r.one>>>(r.z, r.x);
  add_under_lock<<<1, 1, 0, r.two>>>(mended ? r.z : r.y, r.x);
}

RACE_CASE(value_written_too_early, streams) {
  const rig r;
  if (mended) r.write_x(r.one);
  ok(cuStreamWriteValue32(r.one, address_of(r.z), 1, 0));
  if (!mended) r.write_x(r.one);
  ok(cuStreamWaitValue32(r.two, address_of(r.z), 1, CU_STREAM_WAIT_VALUE_GEQ));
  r.read_x(r.two);
}

RACE_CASE(wait_for_a_value_enqueued_first, streams) {
  const rig r;
  load(put, move);
  ok(cuStreamWaitValue64(r.two, address_of(r.z), 1, CU_STREAM_WAIT_VALUE_GEQ));
  r.read_x(r.two);
  if (mended) r.write_x(r.one);
  ok(cuStreamWriteValue64(r.one, address_of(r.z), 1, 0));
  if (!mended) r.write_x(r.one);
}

RACE_CASE(batch_waits_for_another_value, streams) {
  const rig r;
  r.write_x(r.one);
  ok(cuStreamWriteValue32(r.one, address_of(r.z), 1, 0));
  CUstreamBatchMemOpParams wait{};
  wait.waitValue.operation = CU_STREAM_MEM_OP_WAIT_VALUE_32;
  wait.waitValue.address = address_of(mended ? r.z : r.z + 1);
  wait.waitValue.value = mended ? 1 : 0;
  ok(cuStreamBatchMemOp(r.two, 1, &wait, 0));
  r.read_x(r.two);
}

CLEAN_CASE(kernel_waits_for_a_kernel) {
  const rig r;
  load(put_and_raise, move);
  await_and_move<<<1, 1, 0, r.two>>>(r.z, r.y, r.x);
  r.read_x(r.two);
  put_and_raise<<<1, 1, 0, r.one>>>(r.x, r.z);
}

CLEAN_CASE(host_polls_a_kernels_flag) {
  const rig r;
  int* const shared = pinned();
  put_and_raise<<<1, 1, 0, r.one>>>(shared + (8 * count), shared);
  while (flag(*shared).load() == 0) {
  }
  expect(peek(shared + (8 * count)) == 1);
}

CLEAN_CASE(host_polls_a_streams_value) {
  const rig r;
  int* const staging = pinned();
  int* const raised = pinned();
  ok(cudaMemcpyAsync(staging, r.x, bytes, cudaMemcpyDefault, r.one));
  ok(cuStreamWriteValue32(r.one, address_of(raised), 1, 0));
  while (flag(*raised).load() == 0) {
  }
  peek(staging);
}

CLEAN_CASE(host_opens_a_gate) {
  for (const bool by_kernel : {true, false}) {
    const rig r;
    int* const staging = pinned();
    int* const gate = pinned();
    if (by_kernel) {
      await_and_move<<<1, 1, 0, r.one>>>(gate, r.y, staging);
    } else {
      ok(cuStreamWaitValue32(r.one, address_of(gate), 1, CU_STREAM_WAIT_VALUE_GEQ));
    }
    ok(cudaMemcpyAsync(r.x, staging, bytes, cudaMemcpyDefault, r.one));
    memset(staging, 1, bytes);
    flag(*gate).store(1);
  }
}

}  // namespace
