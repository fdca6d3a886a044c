#pragma once

// Other libraries' versions of the workloads, on the same kernels and with the same checks. Each is built only
// where its library is found.

#include "workloads/workload.hpp"

namespace bench {

/// These do nothing to a workload that the library has no version of.
void add_cudastf(workload& work);
void add_taskflow(workload& work);

}  // namespace bench
