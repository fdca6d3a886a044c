#pragma once

#include <chrono>
#include <vector>

#include "harness/round.hpp"
#include "harness/team.hpp"

namespace bench {

struct schedule {
  unsigned rounds = 11;
  /// For the rows that are near their targets. This lessens the noise within a run, though not that between
  /// runs.
  unsigned close_rounds = 61;
  std::chrono::milliseconds round_time{70};
};

/// Calls `make` on a thread that then ends. A thread that uses a runtime may keep one of its streams for as
/// long as it lives, which would leave the measured threads one short.
team set_up(const team_factory& make, unsigned threads);

/// Warms the rivals up, lets them take turns for the planned rounds, and verifies their results. Gives each
/// one's median figures, in the same order.
std::vector<figures> compare(const std::vector<team_factory>& rivals, unsigned threads, const schedule& plan,
                             sampling latencies);

}  // namespace bench
