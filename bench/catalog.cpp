#include "catalog.hpp"

#include "peers/peers.hpp"

namespace bench {

namespace {

std::vector<workload> all_workloads() {
  std::vector all{private_workload(),    weights_workload(),       mixed_workload(),    request_workload(),
                  fresh_workload(),      bulk_workload(),          slice_workload(),    queued_workload(),
                  batched_workload(),    batched_async_workload(), pipeline_workload(), arena_workload(),
                  arena_tiny_workload(), contexts_workload(),      swap_workload()};
#ifdef TASUKI_BENCH_CUDASTF
  for (workload& each : all) add_cudastf(each);
#endif
#ifdef TASUKI_BENCH_TASKFLOW
  for (workload& each : all) add_taskflow(each);
#endif
  return all;
}

}  // namespace

catalog full_catalog() {
  return {.workloads = all_workloads(),
          .besides = {beside_copies_workload(), beside_kernels_workload(), beside_growth_workload(),
                      beside_flood_workload()},
          .checks = {
              {"waiting", "CPU use while one thread waits for a 100 ms kernel", check_waiting},
              {"idle", "context switches of the runtime's threads in a quiet second", check_idle},
              {"memory", "growth of the resident set over ten million jobs on 8 threads", check_memory},
              {"scaling", "cost per job and late time limits, from 10,000 to 100,000 buffers, slices or jobs",
               check_scaling},
          }};
}

}  // namespace bench
