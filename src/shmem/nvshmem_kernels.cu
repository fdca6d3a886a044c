#include <nvshmem.h>

#include <type_traits>

#include "shmem/nvshmem_kernels.hpp"

namespace tasuki::detail::nvshmem {
namespace {

__global__ void post_note(note* place, note mine) {
  nvshmem_quiet();
  for (int rank = 0; rank != nvshmem_n_pes(); ++rank) {
    nvshmem_uint64_p(&place->step, mine.step, rank);
    nvshmem_uint64_p(&place->first, mine.first, rank);
    nvshmem_uint64_p(&place->second, mine.second, rank);
  }
  nvshmem_quiet();
  for (int rank = 0; rank != nvshmem_n_pes(); ++rank) {
    nvshmemx_signal_op(&place->round, mine.round, NVSHMEM_SIGNAL_SET, rank);
  }
  nvshmem_quiet();
}

__global__ void collect_notes(note* board, device_span<note> into) {
  for (std::size_t i = threadIdx.x; i < into.size(); i += blockDim.x) {
    const std::uint64_t round = nvshmem_signal_fetch(&board[i].round);
    // It holds, and a test that holds makes visible what the sender wrote before.
    nvshmem_uint64_test(&board[i].round, NVSHMEM_CMP_GE, round);
    __threadfence_system();
    const volatile note& from = board[i];
    into[i] = {round, from.step, from.first, from.second};
  }
}

// NVSHMEM has no call that tells, so this reads the word by which its own atomics choose their route. Between
// the two comparisons lies NVSHMEMI_JOB_GPU_LDST, where it queues them for a transport that is not there.
__global__ void read_routes(device_span<atomic_routes> into) {
  const int connectivity = nvshmemi_device_state_d.job_connectivity;
  into[0] = {.native = connectivity <= NVSHMEMI_JOB_GPU_LDST_ATOMICS,
             .transport = connectivity >= NVSHMEMI_JOB_GPU_LDST_REMOTE_ATOMICS};
}

// Every type goes as the unsigned one of its size. NVSHMEM 3.4.5 has no device code to add a `long long`, and
// adds an `unsigned long` and swaps a `long` as if they had 32 bits.
#define TASUKI_ATOMIC(operation, ...)                                       \
  [&] {                                                                     \
    if constexpr (std::is_same_v<Word, unsigned>) {                         \
      return nvshmem_uint_atomic_##operation(__VA_ARGS__, order.rank);      \
    } else {                                                                \
      return nvshmem_ulonglong_atomic_##operation(__VA_ARGS__, order.rank); \
    }                                                                       \
  }()

template <class Word>
__global__ void apply_atomic(atomic_order order) {
  auto* const word = reinterpret_cast<Word*>(order.word);
  const auto value = static_cast<Word>(order.operand);
  const auto expected = static_cast<Word>(order.expected);
  // clang-format off
  switch (order.kind) {
    case atomic_kind::inc: TASUKI_ATOMIC(inc, word); break;
    case atomic_kind::set: TASUKI_ATOMIC(set, word, value); break;
    case atomic_kind::add: TASUKI_ATOMIC(add, word, value); break;
    case atomic_kind::bit_and: TASUKI_ATOMIC(and, word, value); break;
    case atomic_kind::bit_or: TASUKI_ATOMIC(or, word, value); break;
    case atomic_kind::bit_xor: TASUKI_ATOMIC(xor, word, value); break;
    case atomic_kind::fetch: *order.fetched = TASUKI_ATOMIC(fetch, word); break;
    case atomic_kind::fetch_inc: *order.fetched = TASUKI_ATOMIC(fetch_inc, word); break;
    case atomic_kind::fetch_add: *order.fetched = TASUKI_ATOMIC(fetch_add, word, value); break;
    case atomic_kind::fetch_and: *order.fetched = TASUKI_ATOMIC(fetch_and, word, value); break;
    case atomic_kind::fetch_or: *order.fetched = TASUKI_ATOMIC(fetch_or, word, value); break;
    case atomic_kind::fetch_xor: *order.fetched = TASUKI_ATOMIC(fetch_xor, word, value); break;
    case atomic_kind::swap: *order.fetched = TASUKI_ATOMIC(swap, word, value); break;
    case atomic_kind::compare_swap: *order.fetched = TASUKI_ATOMIC(compare_swap, word, expected, value); break;
  }
  // clang-format on
  nvshmem_quiet();
}

#undef TASUKI_ATOMIC

}  // namespace

void load_kernels() {
  cudaFuncAttributes unused{};
  cudaFuncGetAttributes(&unused, apply_atomic<unsigned>);
  cudaFuncGetAttributes(&unused, apply_atomic<unsigned long long>);
}

void post(stream on, note* place, const note& mine) { post_note<<<1, 1, 0, on>>>(place, mine); }

void collect(stream on, note* board, device_span<note> into) { collect_notes<<<1, 32, 0, on>>>(board, into); }

void find_routes(stream on, device_span<atomic_routes> into) { read_routes<<<1, 1, 0, on>>>(into); }

void apply(stream on, const atomic_order& order) {
  (order.bytes == sizeof(unsigned) ? apply_atomic<unsigned>
                                   : apply_atomic<unsigned long long>)<<<1, 1, 0, on>>>(order);
}

}  // namespace tasuki::detail::nvshmem
