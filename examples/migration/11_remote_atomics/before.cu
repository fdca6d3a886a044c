// NVSHMEM's atomics compile on the host, but there they only print an error. The way around that people find, a
// get and a put under a mutex, is atomic within one process alone.

#include <nvshmem.h>
#include <nvshmemx.h>

#include <mutex>

#include "processes.hpp"

using namespace example;

namespace {

constexpr int threads = 8;
constexpr int draws = 25;

status run(int rank, int size) {
  int* const word = static_cast<int*>(nvshmem_calloc(1, sizeof(int)));
  nvshmem_int_atomic_add(word, 42, (rank + 1) % size);
  nvshmem_barrier_all();
  const int received = nvshmem_int_g(word, rank);

  int* const counter = static_cast<int*>(nvshmem_calloc(1, sizeof(int)));
  std::mutex guard;
  on_threads(threads, [&](int) {
    check(cudaSetDevice(0));
    for (int draw = 0; draw != draws; ++draw) {
      const std::lock_guard lock(guard);
      const int ticket = nvshmem_int_g(counter, 0);
      nvshmem_int_p(counter, ticket + 1, 0);  // another process has drawn the same one meanwhile
      nvshmem_quiet();
    }
  });
  nvshmem_barrier_all();
  const int distinct = nvshmem_int_g(counter, 0);
  nvshmem_barrier_all();

  const int drawn = size * threads * draws;
  std::printf("process %d: its word is %d; the counter is at %d after %d draws\n", rank, received, distinct,
              drawn);
  return verdict(received != 42 || distinct != drawn, "remote updates were lost");
}

}  // namespace

int main(int argc, char** argv) {
  const int size = process_count(argc, argv);
  auto& mail = mailbox<nvshmemx_uniqueid_t>::make();
  return in_processes(size, [&](int rank) {
    need_gpu();
    check(cudaSetDevice(0));
    const nvshmemx_uniqueid_t id = mail.share(rank, [] {
      nvshmemx_uniqueid_t made = NVSHMEMX_UNIQUEID_INITIALIZER;
      nvshmemx_get_uniqueid(&made);
      return made;
    });
    nvshmemx_init_attr_t attributes = NVSHMEMX_INIT_ATTR_INITIALIZER;
    nvshmemx_set_attr_uniqueid_args(rank, size, &id, &attributes);
    nvshmemx_init_attr(NVSHMEMX_INIT_WITH_UNIQUEID, &attributes);
    const status found = run(rank, size);
    nvshmem_finalize();
    return found;
  });
}
