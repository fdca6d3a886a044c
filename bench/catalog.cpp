#include "catalog.hpp"

namespace bench {

catalog full_catalog() {
  return {.workloads = {private_workload(), weights_workload(), mixed_workload(), request_workload(),
                        bulk_workload(), slice_workload(), queued_workload()},
          .checks = {
              {"waiting", "CPU use while one thread waits for a 100 ms kernel", check_waiting},
              {"idle", "context switches of the runtime's threads in a quiet second", check_idle},
              {"memory", "growth of the resident set over ten million jobs on 8 threads", check_memory},
              {"scaling", "cost per job from 10,000 to 100,000 live buffers, and queued jobs", check_scaling},
          }};
}

}  // namespace bench
