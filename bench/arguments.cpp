#include "arguments.hpp"

#include <algorithm>
#include <charconv>
#include <iomanip>
#include <ostream>
#include <vector>

namespace bench {
namespace {

constexpr unsigned most_threads = 1024;
constexpr unsigned most_rounds = 1000;
constexpr unsigned longest_round_ms = 60'000;

std::string in_quotes(std::string_view text) { return '\'' + std::string(text) + '\''; }

unsigned parse_number(std::string_view flag, std::string_view text, unsigned most) {
  unsigned value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc{} || end != text.end() || value < 1 || value > most) {
    throw usage_error(std::string(flag) + " takes a whole number from 1 to " + std::to_string(most) + ", not " +
                      in_quotes(text));
  }
  return value;
}

std::vector<std::string_view> split_at_commas(std::string_view text) {
  std::vector<std::string_view> parts;
  for (auto comma = text.find(','); comma != std::string_view::npos; comma = text.find(',')) {
    parts.push_back(text.substr(0, comma));
    text.remove_prefix(comma + 1);
  }
  parts.push_back(text);
  return parts;
}

catalog choose(const std::set<std::string_view>& names) {
  catalog chosen = full_catalog();
  if (names.empty()) return chosen;

  std::set<std::string_view> unknown = names;
  std::string known;
  const auto is_unwanted = [&](const auto& entry) {
    known += ' ';
    known += entry.name;
    return unknown.erase(entry.name) == 0;
  };
  std::erase_if(chosen.workloads, is_unwanted);
  std::erase_if(chosen.checks, is_unwanted);
  if (!unknown.empty())
    throw usage_error("no workload is named " + in_quotes(*unknown.begin()) + "; there are:" + known);
  return chosen;
}

/// A workload that was asked for by name must not be passed over in silence.
void require_thread_counts(const arguments& parsed) {
  for (const workload& work : parsed.chosen.workloads) {
    if (parsed.threads_for(work).empty()) {
      throw usage_error(in_quotes(work.name) + " runs on at most " + std::to_string(work.max_threads) +
                        " threads");
    }
  }
}

}  // namespace

std::set<unsigned> arguments::threads_for(const workload& work) const {
  std::set<unsigned> counts(threads.begin(), threads.upper_bound(work.max_threads));
  if (threads.empty()) {
    for (const target& each : work.targets) counts.insert(each.threads);
  }
  return counts;
}

arguments parse_arguments(std::span<const std::string_view> words) {
  arguments parsed;
  std::set<std::string_view> names;
  for (auto next = words.begin(); next != words.end();) {
    const std::string_view flag = *next++;
    const auto value = [&] {
      if (next == words.end() || next->empty() || next->starts_with("--")) {
        throw usage_error(std::string(flag) + " needs a value");
      }
      return *next++;
    };

    if (flag == "--workload") {
      for (const std::string_view name : split_at_commas(value())) names.insert(name);
    } else if (flag == "--threads") {
      for (const std::string_view count : split_at_commas(value())) {
        parsed.threads.insert(parse_number(flag, count, most_threads));
      }
    } else if (flag == "--rounds") {
      parsed.plan.rounds = parsed.plan.close_rounds = parse_number(flag, value(), most_rounds);
    } else if (flag == "--round-ms") {
      parsed.plan.round_time = std::chrono::milliseconds(parse_number(flag, value(), longest_round_ms));
    } else if (flag == "--json") {
      parsed.json = true;
    } else if (flag == "--output") {
      parsed.output = value();
    } else if (flag == "--help" || flag == "-h") {
      parsed.help = true;
    } else {
      throw usage_error("unknown argument " + in_quotes(flag));
    }
  }

  parsed.chosen = choose(names);
  if (!names.empty()) {
    require_thread_counts(parsed);
  } else if (parsed.json || !parsed.threads.empty()) {
    parsed.chosen.checks.clear();  // they have no place in the array, and thread counts of their own
  }
  return parsed;
}

void print_help(std::ostream& out) {
  const schedule defaults;
  out << "Usage: tasuki-bench [OPTION]...\n"
         "Measures tasuki against hand-written CUDA on the first GPU, and checks every result.\n\n"
         "  --workload NAME  run only these workloads or checks; repeat it, or use commas\n"
         "  --threads N      use these thread counts, not those with floors; repeat it, or use commas\n"
         "  --rounds N       timed rounds, whose median is shown (default "
      << defaults.rounds << ", and " << defaults.close_rounds
      << " for private, weights\n"
         "                   and mixed on one thread, where up to "
      << defaults.close_copies
      << " copies of each side share them)\n"
         "  --round-ms N     how long a round goes on starting jobs (default "
      << defaults.round_time.count()
      << ")\n"
         "  --json           print the workloads' figures as JSON, not as a table\n"
         "  --output FILE    also save that JSON in FILE\n"
         "  --help           print this text\n";

  const auto list = [&](std::string_view heading, const auto& entries) {
    out << '\n' << heading << '\n';
    for (const auto& entry : entries)
      out << "  " << std::left << std::setw(17) << entry.name << entry.summary << '\n';
  };
  const catalog all = full_catalog();
  list("Workloads:", all.workloads);
  list("Checks (with --threads or --json, only if named; with --json, shown on standard error):", all.checks);

  out << "\np99 is the latency of a whole job in a closed loop, and of the submitting call in an open loop.\n"
         "CPU is the whole process's time per job.\n"
         "The verdict is on the floor. An aim is only shown. One run can miss by noise: take the median of "
         "three.\n"
         "Exit status: 0, also after a missed floor; 1 for a wrong result or an error; 2 for bad arguments.\n";
}

}  // namespace bench
