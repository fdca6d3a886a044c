#include "arguments.hpp"

#include <CLI/CLI.hpp>
#include <cstdlib>
#include <iomanip>
#include <sstream>
#include <vector>

#include "command_line.hpp"

namespace bench {
namespace {

std::vector<std::string> names_in(const catalog& all) {
  std::vector<std::string> names;
  names.reserve(all.workloads.size() + all.besides.size() + all.checks.size());
  for (const workload& each : all.workloads) names.emplace_back(each.name);
  for (const beside_workload& each : all.besides) names.emplace_back(each.name);
  for (const check& each : all.checks) names.emplace_back(each.name);
  return names;
}

std::string details_of(const catalog& all) {
  std::ostringstream out;
  const auto list = [&](std::string_view heading, const auto& entries) {
    out << heading << '\n';
    for (const auto& entry : entries)
      out << "  " << std::left << std::setw(17) << entry.name << entry.summary << '\n';
    out << '\n';
  };
  list("Workloads:", all.workloads);
  list("A request every 200 us beside a load (with --threads, only if named):", all.besides);
  list("Checks (with --threads or --json, only if named; with --json, shown on standard error):", all.checks);
  out << "p99 is the latency of a whole job in a closed loop, and of the submitting call in an open loop.\n"
         "CPU is the whole process's time per job.\n"
         "A load runs once, for as long as all the rounds together.\n"
         "The verdict is on the floor. An aim is only shown. One run can miss by noise: take the median of "
         "three.\n"
         "Exit status: 0, also after a missed floor; 1 for a wrong result or an error; 2 for bad arguments.";
  return out.str();
}

void choose(arguments& parsed, const std::set<std::string>& names) {
  if (names.empty()) {
    // They have no place in the array, and thread counts of their own.
    if (parsed.json || !parsed.threads.empty()) parsed.chosen.checks.clear();
    // These have one client.
    if (!parsed.threads.empty()) parsed.chosen.besides.clear();
    return;
  }
  const auto is_unwanted = [&](const auto& entry) { return !names.contains(std::string(entry.name)); };
  std::erase_if(parsed.chosen.workloads, is_unwanted);
  std::erase_if(parsed.chosen.besides, is_unwanted);
  std::erase_if(parsed.chosen.checks, is_unwanted);
  // A workload that was asked for by name must not be passed over in silence.
  for (const workload& work : parsed.chosen.workloads) {
    if (parsed.threads_for(work).empty()) {
      throw CLI::ValidationError(std::string(work.name),
                                 "runs on at most " + std::to_string(work.max_threads) + " threads");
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

arguments parse_arguments(int argc, char** argv) {
  arguments parsed;
  parsed.chosen = full_catalog();
  schedule& plan = parsed.plan;
  std::set<std::string> names;

  CLI::App app("Measures tasuki against hand-written CUDA on the first GPU, and checks every result.",
               "tasuki-bench");
  app.footer(details_of(parsed.chosen));
  app.add_option("--workload", names, "Run only these workloads or checks; repeat it, or use commas")
      ->delimiter(',')
      ->check(CLI::IsMember(names_in(parsed.chosen)).description("NAME"));
  app.add_option("--threads", parsed.threads,
                 "Use these thread counts, not those with floors; repeat it, or use commas")
      ->delimiter(',')
      ->transform(command_line::whole_number(1, 1024));
  app.option_defaults()->take_last();
  app.add_option_function<unsigned>(
         "--rounds", [&](unsigned count) { plan.rounds = plan.close_rounds = count; },
         "Timed rounds, whose median is shown (default " + std::to_string(plan.rounds) + ", and " +
             std::to_string(plan.close_rounds) + " for private, weights and mixed on one thread, where up to " +
             std::to_string(plan.close_copies) + " copies of each side share them)")
      ->transform(command_line::whole_number(1, 1000));
  app.add_option_function<unsigned>(
         "--round-ms", [&](unsigned time) { plan.round_time = std::chrono::milliseconds(time); },
         "How long a round goes on starting jobs (default " + std::to_string(plan.round_time.count()) + ")")
      ->transform(command_line::whole_number(1, 60'000));
  app.add_flag("--json", parsed.json, "Print the workloads' figures as JSON, not as a table");
  app.add_option_function<std::string>(
         "--output", [&](const std::string& path) { parsed.output = path; }, "Also save that JSON in this file")
      ->check(command_line::path());
  app.callback([&] { choose(parsed, names); });
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& ended) {
    std::exit(app.exit(ended) == 0 ? 0 : 2);  // NOLINT(concurrency-mt-unsafe): no other thread runs yet
  }
  return parsed;
}

}  // namespace bench
