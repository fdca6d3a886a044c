#include "workloads/chain.hpp"
#include "workloads/workload.hpp"

namespace bench {

workload queued_workload() {
  return {.name = "queued",
          .summary = "private, through submit",
          .latencies = sampling::sparse,
          .targets = {{1, 0.7, 0.95}, {8, 0.65, 0.95}, {64, 0.6, 0.95}},
          .with_tasuki = team_of<tasuki::runtime, queued_chain>(),
          .by_hand = team_of<nothing, hand_chain>()};
}

}  // namespace bench
