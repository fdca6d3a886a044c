#pragma once

// The jobs of `mixed` and their check, for any implementation. Nobody knows the order of the jobs beforehand,
// but in every serial order that respects the order of the calls:
//
// 1. A cell ends with the count and the sum of the tags of the jobs that write it. A lost or doubled job breaks
//    this.
// 2. A job never finds one of its cells half written, and those that it reads stay as they are while it runs.
//    Conflicting kernels that overlap break this.
// 3. A job finds every write whose call had returned before its own call began. A kernel that overtakes an
//    earlier writer breaks this, even if the two never overlap.

#include <array>
#include <atomic>
#include <cstddef>
#include <random>

#include "gpu/kernels.hpp"
#include "harness/team.hpp"

namespace bench {

inline constexpr std::size_t cell_count = 64;

/// The writes that a cell has been promised by calls that have returned.
struct alignas(64) ledger_entry {
  std::atomic<word> writes = 0;
  std::atomic<word> tags = 0;
};

using mixed_ledger = std::array<ledger_entry, cell_count>;

/// The indices of three different cells, and the kernel's other argument.
struct mixed_job {
  std::size_t first;
  std::size_t second;
  std::size_t target;
  mix_terms terms;
};

/// Draws jobs at random, the same ones for every implementation, and keeps the team's ledger.
class mixed_client : public client {
 public:
  mixed_client(mixed_ledger& ledger, unsigned thread) : ledger_(ledger), thread_(thread), random_(thread + 1) {}

  void run_job() final;
  void verify() final;

 private:
  virtual void enqueue(const mixed_job& job) = 0;
  virtual cell read_cell(std::size_t index) = 0;

  mixed_ledger& ledger_;
  unsigned thread_;
  std::minstd_rand random_;
};

}  // namespace bench
