#include "workloads/round_trip.hpp"
#include "workloads/workload.hpp"

namespace bench {

workload bulk_workload() {
  constexpr std::size_t count = 16 * samples_per_mib;
  return {.name = "bulk",
          .summary = "request, with 16 MiB",
          .latencies = sampling::every_job,
          .targets = {{1, 0.85, 1.0}, {8, 0.85, 1.0}},
          .max_threads = 32,
          .with_tasuki = team_of<tasuki::runtime, tasuki_requester>(count),
          .by_hand = team_of<nothing, hand_requester>(count)};
}

}  // namespace bench
