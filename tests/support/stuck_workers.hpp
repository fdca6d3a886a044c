#pragma once

#include <algorithm>
#include <thread>

#include "support/support.hpp"

namespace tasuki::testing {

/// While it lives, no worker of the process gets to any normal host job or callback that is queued after it.
class stuck_workers {
 public:
  stuck_workers() {
    // There are no more workers than cores, and they take their work in order.
    for (unsigned i = 0; i != std::max(std::thread::hardware_concurrency(), 1U); ++i)
      rt_.with().on_host([this] { gate_.hold_this_thread(); });
    // The one dispatcher has passed them all on to the workers before it comes to this job.
    rt_.with().submit(nothing).wait();
    EXPECT_TRUE(gate_.reached());
  }
  stuck_workers(const stuck_workers&) = delete;
  stuck_workers& operator=(const stuck_workers&) = delete;
  ~stuck_workers() { gate_.open(); }

 private:
  gate gate_;  // outlives the runtime, since some of the jobs only begin once it is open
  runtime rt_{{.backend = backend_kind::cpu, .max_streams = 1, .max_jobs_per_stream = 1, .dispatchers = 1}};
};

}  // namespace tasuki::testing
