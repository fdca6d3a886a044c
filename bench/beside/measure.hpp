#pragma once

#include <chrono>
#include <cstddef>
#include <vector>

#include "beside/scenario.hpp"

namespace bench {

/// A series of requests. A latency covers the whole job, with the filling and the checking.
struct series {
  std::size_t requests = 0;
  double per_second = 0;
  double p50_us = 0;
  double p99_us = 0;
  double longest_us = 0;
  double cpu_us = 0;  ///< The whole process's, per request. It includes the load and the client's pauses.
};

/// What one implementation gave for one kind of request.
struct beside_figures {
  series alone;
  series beside;
  double load_per_second = 0;
};

/// Both give figures for each of the scenario's requests, in order. The load takes steps until `length` is up,
/// and the client runs alone for a quarter of that. Nothing outlives the call, so that neither implementation
/// can disturb the other by giving memory back.
std::vector<beside_figures> measure_with_tasuki(const scenario& what, std::chrono::milliseconds length);
std::vector<beside_figures> measure_naive(const scenario& what, std::chrono::milliseconds length);

}  // namespace bench
