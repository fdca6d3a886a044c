#pragma once

#include <cerrno>
#include <chrono>
#include <ctime>
#include <system_error>

namespace bench {

using microseconds = std::chrono::duration<double, std::micro>;

/// A reading of the wall clock and of the whole process's CPU time, or the difference of two readings.
struct clocks {
  microseconds wall{};
  microseconds cpu{};

  static clocks now() {
    std::timespec used{};
    if (clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used) != 0) {
      throw std::system_error(errno, std::generic_category(), "cannot read the process's CPU time");
    }
    return {std::chrono::steady_clock::now().time_since_epoch(),
            std::chrono::seconds(used.tv_sec) + std::chrono::nanoseconds(used.tv_nsec)};
  }

  clocks operator-(const clocks& earlier) const { return {wall - earlier.wall, cpu - earlier.cpu}; }
};

}  // namespace bench
