#pragma once

// The backlogs whose size must not change what a job costs. Their jobs launch nothing, so that a kernel's cost
// hides none of the scheduler's.

#include <chrono>
#include <cstddef>
#include <future>
#include <mutex>
#include <stop_token>
#include <string>
#include <tasuki/tasuki.hpp>
#include <vector>

namespace bench {

/// Finds how late time limits fire. While it lives, a thread lets one job after another expire in the runtime.
/// Thread-safe.
class limit_watch {
 public:
  static constexpr std::chrono::milliseconds limit{100};

  explicit limit_watch(tasuki::runtime& rt);
  limit_watch(const limit_watch&) = delete;
  limit_watch& operator=(const limit_watch&) = delete;
  ~limit_watch() { stop_.request_stop(); }

  /// Waits up to `limit` for the job, which counts as one more limit. Gives whether the job has ended.
  bool wait_for(const tasuki::job& awaited);

  /// Ends the watch, and gives the most by which a limit was overrun.
  double finish_ms();

 private:
  void expire_jobs(tasuki::runtime& rt);
  void note_end_of_limit(std::chrono::steady_clock::time_point start);

  std::mutex guard_;
  std::chrono::duration<double, std::milli> worst_{};
  std::stop_source stop_;
  std::future<void> thread_;
};

struct backlog_case {
  std::string what;  ///< What there are `count` of.
  tasuki::options settings;
  /// Builds a backlog of `count` jobs and ends them. Gives the time per job.
  double (*run_us)(tasuki::runtime& rt, std::size_t count, limit_watch& limits);
};

/// For backlogs of up to `most` jobs.
std::vector<backlog_case> backlog_cases(std::size_t most);

}  // namespace bench
