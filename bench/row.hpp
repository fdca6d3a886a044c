#pragma once

#include <utility>
#include <vector>

#include "harness/round.hpp"
#include "workloads/workload.hpp"

namespace bench {

/// What one workload gave at one thread count.
struct row {
  const workload* work;
  unsigned threads;
  figures with_tasuki;
  figures by_hand;
  std::vector<std::pair<const peer*, figures>> peers{};
};

}  // namespace bench
