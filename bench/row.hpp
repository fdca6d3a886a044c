#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "harness/round.hpp"
#include "workloads/workload.hpp"

namespace bench {

/// tasuki's figures beside another implementation's.
struct comparison {
  std::string_view rival;
  figures ours;
  figures theirs;
  const target* goal;  ///< Null at a thread count that has none.

  [[nodiscard]] double rate_ratio() const { return ours.per_second / theirs.per_second; }
  [[nodiscard]] double p99_ratio() const { return ours.p99_us / theirs.p99_us; }
  [[nodiscard]] bool misses_floor() const;
};

/// What one workload gave at one thread count.
struct row {
  const workload* work;
  unsigned threads;
  figures with_tasuki;
  figures by_hand;
  std::vector<std::pair<const peer*, figures>> peers{};

  /// With the hand-written code first, and then with each peer.
  [[nodiscard]] std::vector<comparison> comparisons() const;
};

}  // namespace bench
