#pragma once

#include <chrono>
#include <vector>

#include "harness/round.hpp"
#include "harness/team.hpp"

namespace bench {

struct schedule {
  unsigned rounds = 11;
  /// Copies of each rival, with their own streams and memory, which share its rounds. Two copies of the same
  /// code can differ by 2% for as long as they live, however many rounds they get.
  unsigned copies = 1;
  /// These replace the two above for the rows that are near their floors.
  unsigned close_rounds = 61;
  unsigned close_copies = 8;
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
