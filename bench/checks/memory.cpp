#include <malloc.h>
#include <unistd.h>

#include <cstdint>
#include <fstream>
#include <stdexcept>

#include "checks/check.hpp"
#include "decimal.hpp"
#include "workloads/workload.hpp"

namespace bench {
namespace {

constexpr unsigned reader_count = 8;
constexpr std::uint64_t warm_up_jobs = 400'000;
constexpr std::uint64_t measured_jobs = 10'000'000;
constexpr double max_growth_mib = 4;  // under half a byte per job

double resident_mib() {
  malloc_trim(0);  // or a leak could hide in resident pages that earlier workloads freed
  double mapped_pages = 0;
  double resident_pages = 0;
  if (!(std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages)) {
    throw std::runtime_error("cannot read /proc/self/statm");
  }
  return resident_pages * static_cast<double>(sysconf(_SC_PAGESIZE)) / (1024 * 1024);
}

}  // namespace

std::vector<finding> check_memory(const schedule& /*plan*/) {
  // A buffer that is always read and never written is where a record of past jobs would pile up.
  const team readers = set_up(weights_workload().with_tasuki, reader_count);
  run_round(readers, jobs_per_thread{warm_up_jobs / reader_count}, sampling::none);
  const double before = resident_mib();
  run_round(readers, jobs_per_thread{measured_jobs / reader_count}, sampling::none);
  const double after = resident_mib();
  readers.verify();

  return {{.measured = decimal(after - before, 1) + " MiB more",
           .target = "< " + decimal(max_growth_mib, 0) + " MiB",
           .met = after - before < max_growth_mib,
           .details = decimal(before, 1) + " MiB resident after warm-up, " + decimal(after, 1) + " after " +
                      std::to_string(measured_jobs) + " jobs"}};
}

}  // namespace bench
