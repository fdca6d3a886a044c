#include <stdexcept>
#include <tasuki/per_block.hpp>

#include "gpu/kernels.hpp"
#include "gpu/plain_cuda.hpp"

namespace bench {
namespace {

__global__ void fold(word* state, word value, const word* weight) {
  *state = folded(*state, weight != nullptr ? value + *weight : value);
}

__device__ bool is_settled(word version, word writes) { return version % 2 == 0 && version / 2 >= writes; }

__global__ void mix(const cell* first, const cell* second, cell* target, mix_terms terms) {
  // Volatile, so that the second look goes to memory again and sees a writer that came in between.
  const volatile word& first_version = first->version;
  const volatile word& second_version = second->version;

  const word first_seen = first_version;
  const word second_seen = second_version;
  const word target_seen = atomicAdd(&target->version, 1);
  bool sound = is_settled(first_seen, terms.first_writes) && is_settled(second_seen, terms.second_writes) &&
               is_settled(target_seen, terms.target_writes);
  if (sound) sound = ((first_version ^ first_seen) | (second_version ^ second_seen)) == 0;

  if (!sound) atomicAdd(&target->faults, 1);
  atomicAdd(&target->tags, terms.tag);
  atomicAdd(&target->version, 1);
}

__global__ void transform(const sample* in, sample* out, std::size_t count) {
  const std::size_t index = (std::size_t{blockIdx.x} * blockDim.x) + threadIdx.x;
  if (index < count) out[index] = transformed(in[index]);
}

__device__ word nanoseconds_now() {
  word now = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

__device__ void pass_time(word nanoseconds) {
  const word start = nanoseconds_now();
  while (nanoseconds_now() - start < nanoseconds) __nanosleep(1000);
}

__global__ void spin(word nanoseconds) { pass_time(nanoseconds); }

// Volatile, so that the compiler cannot move the read to after the wait.
__global__ void slow_fold(volatile word* states, word value, word nanoseconds) {
  const word before = states[threadIdx.x];
  if (threadIdx.x == 0) pass_time(nanoseconds);
  __syncthreads();
  states[threadIdx.x] = folded(before, value);
}

__global__ void use_context(context_record* context, word earlier_jobs, word* state, word value,
                            word nanoseconds) {
  const word at_start = atomicAdd(&context->version, 1);
  pass_time(nanoseconds);
  const word at_end = atomicAdd(&context->version, 1);
  if (at_start != 2 * earlier_jobs || at_end != at_start + 1) atomicAdd(&context->faults, 1);
  *state = folded(*state, value);
}

/// Shares the last word of each `stride` out among the grid's threads.
template <class Visit>
__device__ void for_each_stamp(std::size_t count, std::size_t stride, Visit visit) {
  const std::size_t thread = (std::size_t{blockIdx.x} * blockDim.x) + threadIdx.x;
  const std::size_t step = std::size_t{gridDim.x} * blockDim.x * stride;
  for (std::size_t index = ((thread + 1) * stride) - 1; index < count; index += step) visit(index);
}

__global__ void stamps(word* data, std::size_t count, std::size_t stride, word seed) {
  for_each_stamp(count, stride, [&](std::size_t index) { data[index] = stamp(seed, index); });
}

__global__ void checksum(const word* data, std::size_t count, std::size_t stride, word salt, word* sums) {
  __shared__ word total;
  if (threadIdx.x == 0) total = salt;
  __syncthreads();

  word mine = 0;
  for_each_stamp(count, stride, [&](std::size_t index) { mine += checksum_term(data[index], index); });

  for (unsigned distance = 16; distance != 0; distance /= 2) mine += __shfl_down_sync(~0U, mine, distance);
  if (threadIdx.x % 32 == 0) atomicAdd(&total, mine);
  __syncthreads();
  if (threadIdx.x == 0) sums[blockIdx.x] = total;
}

/// It divides the threads of a multiprocessor on every card.
constexpr int filling_block = 512;

__global__ void occupy(word nanoseconds, word* blocks_run) {
  if (threadIdx.x == 0) pass_time(nanoseconds);
  __syncthreads();  // a warp that had ended would leave its place to another kernel
  if (threadIdx.x == filling_block - 1) atomicAdd(blocks_run, 1);
}

}  // namespace

void launch_fold(cudaStream_t stream, word* state, word value, const word* weight) {
  fold<<<1, 1, 0, stream>>>(state, value, weight);
}

void launch_mix(cudaStream_t stream, const cell* first, const cell* second, cell* target, mix_terms terms) {
  mix<<<1, 1, 0, stream>>>(first, second, target, terms);
}

void launch_transform(cudaStream_t stream, const sample* in, sample* out, std::size_t count) {
  constexpr unsigned block = transform_block;
  transform<<<static_cast<unsigned>((count + block - 1) / block), block, 0, stream>>>(in, out, count);
}

transform_kernel transform_symbol() { return transform; }

tasuki::batch_kind<transform_job> make_transform_kind(tasuki::runtime& rt) {
  const auto one = [] __device__(const transform_job& job, tasuki::thread_block threads) {
    for (std::size_t i = threads.rank(); i < job.in.size(); i += threads.size())
      job.out[i] = transformed(job.in[i]);
  };
  // A thread per sample, as the plain kernel has: each turn of that loop would be a trip across the bus.
  return {rt, tasuki::per_block(one, 1024)};
}

void launch_spin(cudaStream_t stream, std::chrono::nanoseconds length) {
  spin<<<1, 1, 0, stream>>>(static_cast<word>(length.count()));
}

void launch_slow_fold(cudaStream_t stream, word* states, unsigned count, word value,
                      std::chrono::nanoseconds length) {
  slow_fold<<<1, count, 0, stream>>>(states, value, static_cast<word>(length.count()));
}

void launch_in_context(cudaStream_t stream, context_record* context, word earlier_jobs, word* state, word value,
                       std::chrono::nanoseconds length) {
  use_context<<<1, 1, 0, stream>>>(context, earlier_jobs, state, value, static_cast<word>(length.count()));
}

void launch_stamps(cudaStream_t stream, word* data, std::size_t count, std::size_t stride, word seed) {
  stamps<<<512, 512, 0, stream>>>(data, count, stride, seed);
}

void launch_checksum(cudaStream_t stream, const word* data, std::size_t count, std::size_t stride, word salt,
                     word* sums) {
  checksum<<<checksum_blocks, 512, 0, stream>>>(data, count, stride, salt, sums);
}

void launch_blocks(cudaStream_t stream, unsigned blocks, std::chrono::nanoseconds length, word* blocks_run) {
  occupy<<<blocks, filling_block, 0, stream>>>(static_cast<word>(length.count()), blocks_run);
}

unsigned blocks_that_fill_gpu() {
  int multiprocessors = 0;
  int threads_each = 0;
  int blocks_each = 0;
  check_cuda(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0));
  check_cuda(cudaDeviceGetAttribute(&threads_each, cudaDevAttrMaxThreadsPerMultiProcessor, 0));
  check_cuda(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks_each, occupy, filling_block, 0));
  if (blocks_each * filling_block != threads_each)
    throw std::runtime_error("the load's blocks cannot fill a multiprocessor of this GPU");
  return static_cast<unsigned>(multiprocessors * blocks_each);
}

}  // namespace bench
