// Order between streams: events, synchronisation, queries, the default streams, and calls that block.

#include <thread>
#include <vector>

#include "device_kit.cuh"

using namespace cases;

__device__ int variable[count];

namespace {

RACE_CASE(write_then_read, streams) {
  const rig r;
  r.write_x(r.one);
  if (mended) follow(r.two, r.one);
  r.read_x(r.two);
}

RACE_CASE(read_then_write, streams) {
  const rig r;
  r.read_x(r.one);
  if (mended) follow(r.two, r.one);
  r.write_x(r.two);
}

RACE_CASE(two_fills, streams) {
  const rig r;
  ok(cudaMemsetAsync(r.x, 1, 101, r.one));
  ok(cudaMemsetAsync(reinterpret_cast<char*>(r.x) + (mended ? 101 : 100), 2, 100, r.two));
}

RACE_CASE(upload_then_kernel, streams) {
  const rig r;
  ok(cudaMemcpyAsync(r.x, pinned(), bytes, cudaMemcpyDefault, r.one));
  if (mended) follow(r.two, r.one);
  r.read_x(r.two);
}

RACE_CASE(event_recorded_too_early, streams) {
  const rig r;
  const cudaEvent_t event = event_after(r.one);
  r.write_x(r.one);
  if (mended) ok(cudaEventRecord(event, r.one));
  ok(cudaStreamWaitEvent(r.two, event));
  r.read_x(r.two);
}

RACE_CASE(wait_before_record, streams) {
  const rig r;
  const cudaEvent_t event = make_event();
  r.write_x(r.one);
  if (!mended) ok(cudaStreamWaitEvent(r.two, event));
  ok(cudaEventRecord(event, r.one));
  if (mended) ok(cudaStreamWaitEvent(r.two, event));
  r.read_x(r.two);
}

RACE_CASE(event_recorded_again, streams) {
  const rig r;
  r.write_x(r.one);
  const cudaEvent_t event = event_after(r.one);
  if (mended) ok(cudaStreamWaitEvent(r.two, event));
  ok(cudaEventRecord(event, make_stream()));
  ok(cudaStreamWaitEvent(r.two, event));
  r.read_x(r.two);
}

RACE_CASE(chain_of_events, streams) {
  const rig r;
  const cudaStream_t between = make_stream();
  r.write_x(r.one);
  if (mended) follow(between, r.one);
  follow(r.two, between);
  r.read_x(r.two);
}

RACE_CASE(wrong_stream_synchronised, streams) {
  const rig r;
  r.write_x(r.one);
  ok(cudaStreamSynchronize(mended ? r.one : r.two));
  r.read_x(r.two);
}

RACE_CASE(wrong_event_synchronised, streams) {
  const rig r;
  const cudaEvent_t before = event_after(r.one);
  r.write_x(r.one);
  const cudaEvent_t after = event_after(r.one);
  ok(cudaEventSynchronize(mended ? after : before));
  r.read_x(r.two);
}

RACE_CASE(device_synchronised_too_early, streams) {
  const rig r;
  ok(cudaDeviceSynchronize());
  r.write_x(r.one);
  if (mended) ok(cudaDeviceSynchronize());
  r.read_x(r.two);
}

RACE_CASE(wrong_stream_queried, streams) {
  const rig r;
  r.write_x(r.one);
  while (cudaStreamQuery(mended ? r.one : r.two) == cudaErrorNotReady) {
  }
  r.read_x(r.two);
}

RACE_CASE(wrong_event_queried, streams) {
  const rig r;
  r.write_x(r.one);
  for (const cudaEvent_t event = event_after(mended ? r.one : r.two);
       cudaEventQuery(event) == cudaErrorNotReady;) {
  }
  r.read_x(r.two);
}

RACE_CASE(stream_destroyed, streams) {
  const rig r;
  r.write_x(r.one);
  if (mended) ok(cudaStreamSynchronize(r.one));
  ok(cudaStreamDestroy(r.one));
  r.read_x(make_stream());
}

RACE_CASE(legacy_then_stream, streams) {
  const rig r;
  const cudaStream_t other = make_stream(mended ? cudaStreamDefault : cudaStreamNonBlocking);
  r.write_x(nullptr);
  r.read_x(other);
}

RACE_CASE(stream_then_legacy, streams) {
  const rig r;
  r.write_x(make_stream(mended ? cudaStreamDefault : cudaStreamNonBlocking));
  r.read_x(nullptr);
}

RACE_CASE(two_blocking_streams, streams) {
  const rig r;
  r.write_x(make_stream(cudaStreamDefault));
  if (mended) put<<<1, 1>>>(r.z);
  r.read_x(make_stream(cudaStreamDefault));
}

RACE_CASE(legacy_synchronised, streams) {
  const rig r;
  r.write_x(make_stream(mended ? cudaStreamDefault : cudaStreamNonBlocking));
  ok(cudaStreamSynchronize(nullptr));
  r.read_x(r.two);
}

RACE_CASE(per_thread_streams, streams) {
  const rig r;
  std::thread([&] {
    r.write_x(cudaStreamPerThread);
    if (mended) ok(cudaStreamSynchronize(cudaStreamPerThread));
  }).join();
  r.read_x(cudaStreamPerThread);
}

RACE_CASE(per_thread_and_another, streams) {
  const rig r;
  const cudaStream_t blocking = make_stream(cudaStreamDefault);
  r.write_x(cudaStreamPerThread);
  r.read_x(mended ? cudaStreamLegacy : blocking);
}

RACE_CASE(fill_does_not_block, streams) {
  const rig r;
  ok(cudaMemset(r.x, 1, bytes));
  if (mended) follow(r.two, nullptr);
  r.read_x(r.two);
}

RACE_CASE(fill_of_pinned_memory_blocks, streams) {
  const rig r;
  int* const target = mended ? pinned() : r.z;
  r.write_x(nullptr);
  ok(cudaMemset(target, 1, bytes));
  r.read_x(r.two);
}

RACE_CASE(pageable_upload_returns_early, streams) {
  const rig r;
  const std::vector<int> pageable(count);
  ok(cudaMemcpy(r.x, mended ? pinned() : pageable.data(), bytes, cudaMemcpyHostToDevice));
  r.read_x(r.two);
}

RACE_CASE(device_copy_does_not_block, streams) {
  const rig r;
  std::vector<int> pageable(count);
  r.write_x(nullptr);
  ok(cudaMemcpy(mended ? pageable.data() : r.z + count, r.z, bytes, cudaMemcpyDefault));
  r.read_x(r.two);
}

RACE_CASE(download_beside_a_non_blocking_stream, streams) {
  const rig r;
  std::vector<int> pageable(count);
  r.write_x(r.one);
  if (mended) ok(cudaStreamSynchronize(r.one));
  ok(cudaMemcpy(pageable.data(), r.x, bytes, cudaMemcpyDeviceToHost));
}

RACE_CASE(pitched_copies, streams) {
  const rig r;
  ok(cudaMemcpy2DAsync(r.x, 256, r.y, 128, 128, 8, cudaMemcpyDefault, r.one));
  ok(cudaMemset2DAsync(r.x + (mended ? 32 : 31), 256, 0, 128, 8, r.two));
}

RACE_CASE(planes_of_a_copy, streams) {
  const rig r;
  cudaMemcpy3DParms copy{};
  copy.srcPtr = {r.y, 64, 64, 2};
  copy.dstPtr = {r.x, 64, 64, 8};
  copy.extent = {64, 2, 2};
  copy.kind = cudaMemcpyDefault;
  ok(cudaMemcpy3DAsync(&copy, r.one));
  ok(cudaMemsetAsync(r.x + (16 * (mended ? 2 : 9)), 0, 64, r.two));
}

#if CUDART_VERSION >= 13000
RACE_CASE(batch_of_copies, streams) {
  const rig r;
  void* const to[] = {r.z, r.x};
  const void* const from[] = {pinned(), pinned()};
  const std::size_t sizes[] = {bytes, bytes};
  cudaMemcpyAttributes in_order{};
  in_order.srcAccessOrder = cudaMemcpySrcAccessOrderStream;
  ok(cudaMemcpyBatchAsync(to, from, sizes, 2, in_order, r.one));
  if (mended) follow(r.two, r.one);
  r.read_x(r.two);
}
#endif

RACE_CASE(interleaved_elements, streams) {
  const rig r;
  put<<<1, count, 0, r.one>>>(r.x, 2);
  put<<<1, count, 0, r.two>>>(r.x + 1, mended ? 2 : 3);
}

__global__ void put_through(int** table) { table[0][threadIdx.x] = 1; }

RACE_CASE(table_of_pointers, streams) {
  const rig r;
  ok(cudaMemcpyAsync(r.z, mended ? &r.z : &r.x, sizeof r.x, cudaMemcpyDefault, r.one));
  put_through<<<1, 1, 0, r.one>>>(reinterpret_cast<int**>(r.z));
  r.read_x(r.two);
}

__global__ void bump_variable() { ++variable[threadIdx.x]; }

RACE_CASE(device_variable, streams) {
  const rig r;
  bump_variable<<<1, count, 0, r.one>>>();
  bump_variable<<<1, count, 0, mended ? r.one : r.two>>>();
}

RACE_CASE(last_byte_of_much, streams) {
  const rig r;
  constexpr std::size_t size = std::size_t{64} << 20;
  int* const large = on_device(size);
  put<<<1, 1024, 0, r.one>>>(large + 16383, 16384);
  ok(cudaMemsetAsync(reinterpret_cast<char*>(large) + size - (mended ? 5 : 1), 0, 1, r.two));
}

CLEAN_CASE(readers_side_by_side) {
  const rig r;
  move<<<1, count, 0, r.one>>>(r.y, r.x);
  move<<<1, count, 0, r.two>>>(r.z, r.x);
}

CLEAN_CASE(another_thread_has_waited) {
  const rig r;
  r.write_x(r.one);
  std::thread([&] { ok(cudaStreamSynchronize(r.one)); }).join();
  r.read_x(r.two);
}

CLEAN_CASE(addresses_used_again) {
  const rig r;
  for (const cudaStream_t each : {r.one, r.two, r.one}) {
    int* scratch = nullptr;
    ok(cudaMalloc(&scratch, bytes));
    put<<<1, count, 0, each>>>(scratch);
    ok(cudaFree(scratch));
  }
}

CLEAN_CASE(device_is_reset) {
  for (int round = 0; round != 2; ++round) {
    put<<<1, count, 0, make_stream()>>>(pinned());
    ok(cudaDeviceReset());
  }
}

}  // namespace

int main(int words_given, char** words) { return run(words_given, words); }
