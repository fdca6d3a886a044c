#pragma once

#include <functional>
#include <tasuki/shmem.hpp>

#include "shmem/fabric.hpp"

namespace tasuki::testing {

/// One process of a world that is made of threads, each with a runtime on the CPU backend.
class rank_on_thread {
 public:
  struct shared;
  rank_on_thread(std::shared_ptr<shared> all, int own_rank) : rank(own_rank), all_(std::move(all)) {}

  [[nodiscard]] shmem::world join(shmem::options settings = {.heap_bytes = 4096});
  /// How many processes have stopped their fabric.
  [[nodiscard]] int stopped() const;
  /// Waits for all the threads, outside the world.
  void meet() const;

  static constexpr std::size_t largest_heap = 1 << 20;
  const int rank;
  detail::atomic_routes routes{.native = true, .transport = false};  ///< What the fabric will say at `join`.
  runtime rt{{.backend = backend_kind::cpu, .max_streams = 4, .dispatchers = 1}};

 private:
  std::shared_ptr<shared> all_;
};

void on_ranks(int count, const std::function<void(rank_on_thread&)>& work);

}  // namespace tasuki::testing
