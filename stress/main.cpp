// tasuki-stress: the schedule and the report.

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <iomanip>
#include <iostream>
#include <sstream>
#include <stdexcept>
#include <vector>

#include "command.hpp"
#include "supervisor.hpp"

namespace stress {
namespace {

using seconds = std::chrono::duration<double>;

struct row {
  const scenario* which;
  plan asked;
  outcome result{};
};

std::vector<row> schedule(const command& asked) {
  double shares = 0;
  for (const scenario* which : asked.chosen) shares += which->shares;
  const seconds share = asked.common.time / (shares * static_cast<double>(asked.thread_counts.size()));

  std::vector<row> rows;
  for (const scenario* which : asked.chosen) {
    for (const std::size_t threads : asked.thread_counts) {
      plan& next = rows.emplace_back(row{which, asked.common}).asked;
      next.threads = threads;
      next.time = std::max(share * which->shares, seconds(0.001));
      // A racy run ends at its first finding, and must not miss that for want of time.
      if (next.racy) next.time = std::max(next.time, seconds(10));
    }
  }
  return rows;
}

/// One line on a terminal that is written over, and nothing elsewhere.
class progress_line {
 public:
  void show(const row& now, std::size_t index, std::size_t count) {
    const auto second = std::chrono::duration_cast<std::chrono::seconds>(clock::now() - start_).count();
    std::ostringstream line;
    line << '[' << index + 1 << '/' << count << "] " << now.which->name << " --threads " << now.asked.threads
         << "  " << second << " s";
    replace(line.str());
  }

  void replace(const std::string& text) {
    if (terminal_ && std::exchange(shown_, text) != text) std::cerr << "\r\33[K" + text;
  }

 private:
  bool terminal_ = isatty(STDERR_FILENO) != 0;
  clock::time_point start_ = clock::now();
  std::string shown_;
};

void print_failure(const std::string& program, const row& failed) {
  const plan& asked = failed.asked;
  std::cerr << failed.which->name << " FAILED: " << failed.result.failure << "\nTo repeat it:\n  " << program
            << " --scenario " << failed.which->name << " --threads " << asked.threads << " --seconds "
            << asked.time.count() << " --seed " << asked.seed << " --backend " << to_string(asked.backend)
            << (asked.check ? " --check" : "") << (asked.racy ? " --racy" : "") << "\n\n";
}

std::string verdict(const outcome& result) {
  const auto first_line = [](const std::string& text) { return text.substr(0, text.find('\n')); };
  if (!result.failure.empty()) return "FAILED: " + first_line(result.failure);
  return result.caught.empty() ? "ok" : "caught: " + first_line(result.caught);
}

std::string growth(const outcome& result) {
  if (!result.growth) return "-";
  std::ostringstream text;
  text << std::showpos << std::fixed << std::setprecision(1) << static_cast<double>(*result.growth) / (1 << 20)
       << " MiB";
  return result.growth_judged ? text.str() : '(' + text.str() + ')';
}

/// Prints the table, and gives the exit status.
int report(std::span<const row> rows, seconds elapsed) {
  const auto print = [](auto name, auto threads, auto jobs, auto leases, const auto& grown, const auto& last) {
    std::cout << std::left << std::setw(13) << name << std::right << std::setw(7) << threads << std::setw(12)
              << jobs << std::setw(11) << leases << std::setw(12) << grown << "  " << last << '\n';
  };
  print("scenario", "threads", "jobs", "leases", "growth", "verdict");
  std::uint64_t jobs = 0;
  std::size_t failed = 0;
  for (const auto& [which, asked, result] : rows) {
    print(which->name, asked.threads, result.jobs, result.leases, growth(result), verdict(result));
    jobs += result.jobs;
    if (!result.failure.empty()) ++failed;
  }
  std::cout << jobs << " jobs in " << std::fixed << std::setprecision(1) << elapsed.count() << " s; " << failed
            << " of " << rows.size() << " runs failed\n"
            << std::flush;
  return failed == 0 ? 0 : 1;
}

/// Settles `automatic`, so that a failure's command names the backend, and keeps the driver's start out of the
/// first scenario's time.
void introduce(plan& common) {
  const tasuki::runtime probe({.backend = common.backend, .max_streams = 1, .max_jobs_per_stream = 1});
  common.backend = probe.backend();
  std::cout << "tasuki-stress on " << probe.device_name() << " (" << to_string(common.backend) << "), seed "
            << common.seed << (common.check ? ", checking" : "") << '\n'
            << std::flush;
}

int run(command asked) {
  if (asked.list) {
    for (const scenario* which : asked.chosen) {
      std::cout << std::left << std::setw(14) << which->name << which->summary << '\n';
    }
    return 0;
  }

  introduce(asked.common);
  std::vector<row> rows = schedule(asked);
  progress_line progress;
  const auto start = clock::now();
  for (std::size_t i = 0; i != rows.size(); ++i) {
    row& now = rows[i];
    now.result = supervise(*now.which, now.asked, [&] { progress.show(now, i, rows.size()); });
    progress.replace("");
    if (!now.result.failure.empty()) print_failure(asked.program, now);
    if (now.result.hung) std::_Exit(report(std::span(rows).first(i + 1), clock::now() - start));
  }
  return report(rows, clock::now() - start);
}

}  // namespace
}  // namespace stress

int main(int argc, char** argv) {
  try {
    return stress::run(stress::parse_command(argc, argv));
  } catch (const std::exception& thrown) {
    std::cerr << "tasuki-stress: " << thrown.what() << '\n';
    return 2;
  }
}
