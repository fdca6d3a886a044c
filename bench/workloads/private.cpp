#include "workloads/chain.hpp"
#include "workloads/workload.hpp"

namespace bench {

workload private_workload() {
  return {.name = "private",
          .summary = "a tiny kernel on the thread's own buffer, open loop",
          .latencies = sampling::sparse,
          .targets = {{1, 0.78, 0.95}, {8, 0.85, 0.95}, {64, 0.85, 0.95}},
          .close_on_one_thread = true,
          .with_tasuki = team_of<tasuki::runtime, tasuki_chain>(),
          .by_hand = team_of<nothing, hand_chain>()};
}

}  // namespace bench
