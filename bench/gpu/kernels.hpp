#pragma once

// The kernels that every implementation launches. The functions only enqueue, and leave a failure in the
// thread's last CUDA error.

#include <cuda_runtime_api.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <tasuki/batch.hpp>
#include <tasuki/device_span.hpp>

namespace bench {

using word = unsigned long long;  // the 64-bit type that CUDA's atomics take

/// One step of a hash that depends on every value and on their order.
TASUKI_HOST_DEVICE constexpr word folded(word state, word value) { return (state * 0x100000001b3) + value; }

/// Folds `value`, plus `*weight` if there is one, into `*state`.
void launch_fold(cudaStream_t stream, word* state, word value, const word* weight = nullptr);

/// One of the buffers that the threads of `mixed` share.
struct cell {
  word version;  ///< Twice the number of writes so far, plus one during a write.
  word tags;     ///< The sum of the writers' tags.
  word faults;   ///< Writers that saw what no serial order could have shown them.
};

/// What a job of `mixed` adds to its target, and how many writes each of its cells must have had by then.
struct mix_terms {
  word tag;
  word first_writes;
  word second_writes;
  word target_writes;
};

/// Writes `target`. Counts a fault there if a cell lags behind `terms`, or another job writes one meanwhile.
void launch_mix(cudaStream_t stream, const cell* first, const cell* second, cell* target, mix_terms terms);

using sample = std::uint32_t;

TASUKI_HOST_DEVICE constexpr sample transformed(sample value) { return (value * 5) + 3; }

void launch_transform(cudaStream_t stream, const sample* in, sample* out, std::size_t count);

/// The kernel of that, with the size of its blocks, for a graph that is built node by node.
using transform_kernel = void (*)(const sample* in, sample* out, std::size_t count);
transform_kernel transform_symbol();
inline constexpr unsigned transform_block = 256;

inline constexpr unsigned pipeline_steps = 16;

/// Transforms `in` into `out`, and then `out` in place until it has been through all the steps.
inline void launch_pipeline(cudaStream_t stream, const sample* in, sample* out, std::size_t count) {
  for (unsigned step = 0; step != pipeline_steps; ++step)
    launch_transform(stream, step == 0 ? in : out, out, count);
}

struct transform_job {
  tasuki::device_span<const sample> in;
  tasuki::device_span<sample> out;
};

tasuki::batch_kind<transform_job> make_transform_kind(tasuki::runtime& rt);

/// Keeps the stream busy for `length`, by the GPU's own clock.
void launch_spin(cudaStream_t stream, std::chrono::nanoseconds length);

/// Folds `value` into each of `count` words, with one block of as many threads. It takes `length` between
/// reading and writing them, so one of two kernels that overlap is lost.
void launch_slow_fold(cudaStream_t stream, word* states, unsigned count, word value,
                      std::chrono::nanoseconds length);

/// The device's side of one of the objects that the threads of `contexts` share.
struct context_record {
  word version;  ///< Twice the number of jobs so far, plus one during a job.
  word faults;   ///< Jobs that did not have the object to themselves.
};

/// Uses `context` for `length`, and folds `value` into `*state`. Counts a fault unless just `earlier_jobs` have
/// used the context before, all have ended, and no other begins meanwhile.
void launch_in_context(cudaStream_t stream, context_record* context, word earlier_jobs, word* state, word value,
                       std::chrono::nanoseconds length);

/// What a large array holds at `index`. Another seed changes every word.
TASUKI_HOST_DEVICE constexpr word stamp(word seed, std::size_t index) { return folded(seed, index); }

/// Writes its stamp to the last word of each `stride`.
void launch_stamps(cudaStream_t stream, word* data, std::size_t count, std::size_t stride, word seed);

/// A checksum is the sum of these. The factor is odd and differs by place, so a changed or moved word shows.
TASUKI_HOST_DEVICE constexpr word checksum_term(word value, std::size_t index) {
  return value * ((2 * index) + 1);
}

inline constexpr unsigned checksum_blocks = 512;

/// Reads the last word of each `stride`. Every block writes its part of the checksum to its own word of `sums`,
/// plus `salt`, so that an earlier job's sums do not pass.
void launch_checksum(cudaStream_t stream, const word* data, std::size_t count, std::size_t stride, word salt,
                     word* sums);

/// Each block keeps its place on a multiprocessor for `length`, and then adds 1 to `*blocks_run`.
void launch_blocks(cudaStream_t stream, unsigned blocks, std::chrono::nanoseconds length, word* blocks_run);

/// How many of those leave no room for any other. Throws `std::runtime_error` if they always leave some.
unsigned blocks_that_fill_gpu();

}  // namespace bench
