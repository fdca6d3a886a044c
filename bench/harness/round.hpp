#pragma once

#include <chrono>
#include <cstdint>
#include <variant>

#include "harness/team.hpp"

namespace bench {

/// Which calls of `client::run_job` have their latency measured. The value is the distance between two.
enum class sampling : std::uint8_t {
  none = 0,
  /// For closed loops, where two clock reads are nothing beside a job.
  every_job = 1,
  /// For open loops. A prime, so that it does not fall into step with a queue's length.
  sparse = 31,
};

struct jobs_per_thread {
  std::uint64_t count;
};

using round_length = std::variant<std::chrono::milliseconds, jobs_per_thread>;

struct figures {
  double per_second = 0;
  double p99_us = 0;
  double cpu_us = 0;  ///< The whole process's, per job.
};

/// Gives each client a thread, which runs one job untimed. The clocks start when all are ready, and stop when
/// the GPU has finished the last job. Rethrows a client's exception once every thread has ended.
figures run_round(const team& runners, round_length length, sampling latencies);

}  // namespace bench
