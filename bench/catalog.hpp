#pragma once

#include <vector>

#include "beside/scenario.hpp"
#include "checks/check.hpp"
#include "workloads/workload.hpp"

namespace bench {

/// Things to measure, in the order in which they run.
struct catalog {
  std::vector<workload> workloads;
  std::vector<beside_workload> besides;
  std::vector<check> checks;
};

/// A new workload is a file that returns a `workload`, and an entry here. Another library is a file with a
/// function, called from here, that adds its `peer` to each workload that it can run. A new load
/// is a file that returns a `beside_workload`.
catalog full_catalog();

}  // namespace bench
