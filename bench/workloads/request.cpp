#include "workloads/round_trip.hpp"
#include "workloads/workload.hpp"

namespace bench {

workload request_workload() {
  return {
      .name = "request",
      .summary = "fills 4 KiB, runs a kernel and reads 4 KiB back, closed loop",
      .latencies = sampling::every_job,
      .targets = {{1, 0.75, 1.0}, {8, 0.85, 1.0}, {.threads = 64, .floor = 0.85, .aim = 1.0, .max_p99 = 1.0}},
      .with_tasuki = team_of<tasuki::runtime, tasuki_requester>(request_samples),
      .by_hand = team_of<nothing, hand_requester>(request_samples)};
}

}  // namespace bench
