#pragma once

#include <limits>
#include <optional>
#include <string_view>
#include <vector>

#include "harness/round.hpp"
#include "harness/team.hpp"

namespace bench {

/// What tasuki should reach at one thread count. A missed floor is a regression, and fails the run. An aim is
/// only shown.
struct target {
  unsigned threads;
  double floor;  ///< For the rate. Like the next two, a ratio to the other code.
  std::optional<double> aim = std::nullopt;
  std::optional<double> max_p99 = std::nullopt;     ///< Part of the floor.
  std::optional<double> aim_cpu_us = std::nullopt;  ///< For tasuki's own CPU time per job.
};

/// Another library's version of a workload.
struct peer {
  std::string_view name;
  team_factory make;
  std::vector<target> targets;  ///< As ratios to this peer.
};

struct workload {
  std::string_view name;
  std::string_view summary;
  sampling latencies;
  std::vector<target> targets;       ///< Their thread counts are the ones that run by default.
  bool close_on_one_thread = false;  ///< That row gets more rounds and copies: see `schedule`.
  unsigned max_threads = std::numeric_limits<unsigned>::max();  ///< For those that pin much memory per thread.
  team_factory with_tasuki;
  team_factory by_hand;
  std::vector<peer> peers{};
};

workload private_workload();
workload weights_workload();
workload mixed_workload();
workload request_workload();
workload fresh_workload();
workload bulk_workload();
workload slice_workload();
workload queued_workload();
workload batched_workload();
workload batched_async_workload();
workload pipeline_workload();
workload arena_workload();
workload arena_tiny_workload();
workload contexts_workload();
workload swap_workload();

}  // namespace bench
