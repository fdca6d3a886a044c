#include "sync/container.hpp"

#include <algorithm>
#include <fstream>
#include <string>

namespace tasuki::detail {
namespace {

/// "max" and -1, which mean no limit, fail to read or are not positive.
void take_in(const std::filesystem::path& group, container_limits& least) {
  for (const char* file : {"memory.max", "memory.limit_in_bytes"}) {
    if (std::int64_t bytes = 0; std::ifstream(group / file) >> bytes && bytes > 0)
      least.memory_bytes = std::min(least.memory_bytes, static_cast<std::size_t>(bytes));
  }
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota > 0 && period > 0)
    least.cores = static_cast<unsigned>(std::min<std::int64_t>(least.cores, (quota + period - 1) / period));
}

}  // namespace

container_limits container_limits::read(const std::filesystem::path& root) {
  container_limits least;
  std::ifstream listed(root / "proc/self/cgroup");
  // Each line is "number:controllers:/path". The second version names no controllers.
  for (std::string number, controllers, path; std::getline(listed, number, ':') &&
                                              std::getline(listed, controllers, ':') &&
                                              std::getline(listed, path);) {
    // A limit above counts too, and a container often has its own group mounted as the top one.
    std::filesystem::path group = root / "sys/fs/cgroup" / controllers;
    take_in(group, least);
    for (const auto& step : std::filesystem::path(path).relative_path()) take_in(group /= step, least);
  }
  return least;
}

const container_limits& container_limits::own() {
  static const container_limits at_start = read("/");
  return at_start;
}

}  // namespace tasuki::detail
