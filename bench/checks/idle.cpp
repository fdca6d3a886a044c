#include <chrono>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <map>
#include <string>
#include <thread>

#include "checks/check.hpp"
#include "workloads/chain.hpp"

namespace bench {
namespace {

constexpr std::chrono::milliseconds settling_time{250};
constexpr std::chrono::seconds quiet_time{1};

/// Voluntary and involuntary ones together, for a thread's directory in /proc.
std::uint64_t context_switches(const std::filesystem::path& thread) {
  std::ifstream status(thread / "status");
  std::uint64_t total = 0;
  for (std::string key; status >> key;) {
    std::uint64_t count = 0;
    if (key.ends_with("voluntary_ctxt_switches:") && status >> count) total += count;
  }
  return total;
}

using census = std::map<std::filesystem::path, std::uint64_t>;

std::string thread_name(const std::filesystem::path& thread) {
  std::string name;
  std::ifstream(thread / "comm") >> name;
  return name;
}

census runtime_threads() {
  // Threads that nobody has named inherit the program's name, which begins with "tasuki" as well.
  const std::string program = thread_name("/proc/self");
  census switches;
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task")) {
    const std::string name = thread_name(thread);
    if (name.starts_with("tasuki") && name != program) switches[thread.path()] = context_switches(thread);
  }
  return switches;
}

/// A thread that began or ended in between has run, and counts at least once.
std::uint64_t switches_between(census before, const census& after) {
  std::uint64_t total = 0;
  for (const auto& [thread, count] : after) {
    const auto earlier = before.extract(thread);
    total += earlier ? count - earlier.mapped() : count + 1;
  }
  return total + before.size();
}

}  // namespace

std::vector<finding> check_idle(const schedule& /*plan*/) {
  // A runtime that has never worked would have an easier time of it.
  tasuki::runtime rt;
  tasuki_chain launched(rt, 0);
  queued_chain submitted(rt, 1);
  for (client* each : std::initializer_list<client*>{&launched, &submitted}) {
    for (int job = 0; job != 1000; ++job) each->run_job();
    each->finish();
    each->verify();
  }
  std::this_thread::sleep_for(settling_time);

  const census before = runtime_threads();
  std::this_thread::sleep_for(quiet_time);
  const std::uint64_t switches = switches_between(before, runtime_threads());

  finding result{.measured = "-", .target = "0", .met = std::nullopt, .details = {}};
  if (before.empty()) {
    result.details = "found no thread of the runtime in /proc/self/task";
  } else if (context_switches("/proc/thread-self") == 0) {  // although this thread has just slept
    result.details = "this system does not count context switches";
  } else {
    result.measured = std::to_string(switches) + " switches";
    result.met = switches == 0;
    result.details = "of the runtime's " + std::to_string(before.size()) + " threads in a quiet second";
  }
  return {result};
}

}  // namespace bench
