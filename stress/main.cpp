// tasuki-stress: the command line, the schedule and the report.

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <iomanip>
#include <iostream>
#include <sstream>
#include <stdexcept>
#include <vector>

#include "supervisor.hpp"

namespace stress {
namespace {

using seconds = std::chrono::duration<double>;

constexpr std::string_view usage = R"(Usage: tasuki-stress [OPTION]...
Runs many threads against tasuki, and checks their data, hangs and leaks.

  --list            name the scenarios
  --scenario NAME   run only this one; may be repeated
  --threads N,...   run each scenario with each of these counts, from 1 to 256 (default 8)
  --seconds S       the time that all runs share (default 20)
  --seed N          for the scenarios' choices and the jitter (default: random)
  --backend B       automatic, cuda or cpu (default automatic)
  --check           use checking mode with jitter, and fail on a finding; so does TASUKI_CHECK=1
  --racy            bypass the protection on purpose, and pass only if checking mode catches that;
                    --list --racy names the scenarios that can
  --help            show this

A seed repeats the choices, but not the timing of the threads.
Exit status: 0 if all passed, 1 if any failed, 2 if the run could not start.
)";

struct command {
  std::string program;
  std::vector<const scenario*> chosen{};
  std::vector<std::size_t> thread_counts{8};
  plan common{.time = seconds(20), .seed = std::random_device()()};
  bool list = false;
  bool help = false;
};

[[noreturn]] void reject(std::string_view option, std::string_view wanted, std::string_view given) {
  throw std::invalid_argument(std::string(option) + " takes " + std::string(wanted) + ", not \"" +
                              std::string(given) + "\"");
}

template <class Number>
Number parse_number(std::string_view option, std::string_view text, Number least, Number most) {
  Number value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error == std::errc() && end == text.end() && value >= least && value <= most) return value;
  std::ostringstream wanted;
  wanted << "a number from " << least << " to " << most;
  reject(option, wanted.str(), text);
}

std::vector<std::size_t> parse_thread_counts(std::string_view text) {
  std::vector<std::size_t> counts;
  for (std::size_t begin = 0, end = 0; end != std::string_view::npos; begin = end + 1) {
    end = text.find(',', begin);
    counts.push_back(parse_number<std::size_t>("--threads", text.substr(begin, end - begin), 1, 256));
  }
  return counts;
}

tasuki::backend_kind parse_backend(std::string_view text) {
  using enum tasuki::backend_kind;
  for (const auto kind : {automatic, cuda, cpu}) {
    if (text == to_string(kind)) return kind;
  }
  reject("--backend", "automatic, cuda or cpu", text);
}

const scenario* parse_scenario(std::string_view text) {
  const auto* found = std::ranges::find(scenarios, text, &scenario::name);
  if (found == scenarios.end()) reject("--scenario", "a name from --list", text);
  return found;
}

bool checking_by_environment() {
  const char* value = std::getenv("TASUKI_CHECK");  // NOLINT(concurrency-mt-unsafe): no other thread runs yet
  const char* seed = std::getenv("TASUKI_SEED");    // NOLINT(concurrency-mt-unsafe): likewise
  return (value != nullptr && std::string_view(value) == "1") || (seed != nullptr && *seed != '\0');
}

command parse(std::span<char*> arguments) {
  command asked{.program = arguments.empty() ? "tasuki-stress" : arguments[0]};
  plan& common = asked.common;
  common.check = checking_by_environment();
  for (std::size_t i = 1; i < arguments.size(); ++i) {
    const std::string option = arguments[i];
    const auto value = [&]() -> std::string_view {
      if (++i == arguments.size()) throw std::invalid_argument(option + " needs a value");
      return arguments[i];
    };
    if (option == "--help") {
      asked.help = true;
    } else if (option == "--list") {
      asked.list = true;
    } else if (option == "--check") {
      common.check = true;
    } else if (option == "--racy") {
      common.check = common.racy = true;
    } else if (option == "--scenario") {
      asked.chosen.push_back(parse_scenario(value()));
    } else if (option == "--threads") {
      asked.thread_counts = parse_thread_counts(value());
    } else if (option == "--seconds") {
      common.time = seconds(parse_number(option, value(), 0.001, 1e7));
    } else if (option == "--seed") {
      common.seed = parse_number<std::uint64_t>(option, value(), 0, UINT64_MAX);
    } else if (option == "--backend") {
      common.backend = parse_backend(value());
    } else {
      throw std::invalid_argument("unknown option \"" + option + "\"; see --help");
    }
  }

  const auto can_run = [&](const scenario* which) { return !common.racy || which->has_racy_form; };
  if (const auto odd = std::ranges::find_if_not(asked.chosen, can_run); odd != asked.chosen.end()) {
    reject("--racy", "a scenario that --list --racy names", (*odd)->name);
  }
  if (asked.chosen.empty()) {
    for (const scenario& each : scenarios) {
      if (can_run(&each)) asked.chosen.push_back(&each);
    }
  }
  return asked;
}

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
  if (asked.help) {
    std::cout << usage;
    return 0;
  }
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
    return stress::run(stress::parse({argv, static_cast<std::size_t>(argc)}));
  } catch (const std::exception& thrown) {
    std::cerr << "tasuki-stress: " << thrown.what() << '\n';
    return 2;
  }
}
