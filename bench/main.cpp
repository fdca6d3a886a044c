#include <cstddef>
#include <exception>
#include <iostream>
#include <string>
#include <string_view>
#include <vector>

#include "arguments.hpp"
#include "gpu/plain_cuda.hpp"
#include "json.hpp"
#include "row.hpp"
#include "tables.hpp"

namespace bench {
namespace {

/// The names of the rows and checks that are below their floors.
using misses = std::vector<std::string>;

void complain(const std::string& text) { std::cerr << "tasuki-bench: " << text << '\n'; }

/// Reports a failure of `step` and gives false, so that one failure does not cost the rest of the run.
template <class Step>
bool attempt(std::string_view label, const Step& step) {
  try {
    step();
    return true;
  } catch (const std::exception& failure) {
    complain(std::string(label) + " FAILED: " + failure.what());
    return false;
  }
}

row measure(const workload& work, unsigned threads, schedule plan) {
  if (threads == 1 && work.close_on_one_thread) {
    plan.rounds = plan.close_rounds;
    plan.copies = plan.close_copies;
  }
  std::vector<team_factory> rivals{work.with_tasuki, work.by_hand};
  for (const peer& each : work.peers) rivals.push_back(each.make);
  const std::vector<figures> results = compare(rivals, threads, plan, work.latencies);

  row measured{&work, threads, results[0], results[1]};
  for (std::size_t i = 0; i != work.peers.size(); ++i)
    measured.peers.emplace_back(&work.peers[i], results[i + 2]);
  return measured;
}

std::vector<beside_row> measure(const beside_workload& work, const scenario& what, const schedule& plan) {
  const auto length = plan.round_time * plan.rounds;
  const std::vector<beside_figures> with_tasuki = measure_with_tasuki(what, length);
  const std::vector<beside_figures> naive = measure_naive(what, length);
  std::vector<beside_row> rows;
  rows.reserve(what.requests.size());
  for (std::size_t i = 0; i != what.requests.size(); ++i)
    rows.push_back({work.name, &what, what.requests[i], with_tasuki[i], naive[i]});
  return rows;
}

/// Saving at every step finds a bad path at once, and keeps the finished rows of a run that is cut short.
void save(const arguments& args, const report& so_far) {
  if (args.output) save_json(*args.output, so_far);
}

bool run_workloads(const arguments& args, report& so_far, misses& missed) {
  std::vector<row>& rows = so_far.rows;
  bool passed = true;
  if (!args.json && !args.chosen.workloads.empty()) print_row_heading(std::cout);
  for (const workload& work : args.chosen.workloads) {
    for (const unsigned threads : args.threads_for(work)) {
      const std::string label = std::string(work.name) + " with --threads " + std::to_string(threads);
      passed &= attempt(label, [&] {
        rows.push_back(measure(work, threads, args.plan));
        if (!args.json) print_row(std::cout, rows.back());
        for (const comparison& each : rows.back().comparisons()) {
          if (each.misses_floor()) missed.push_back(label + ", against " + std::string(each.rival));
        }
      });
      save(args, so_far);
    }
  }
  return passed;
}

bool run_besides(const arguments& args, report& so_far, misses& missed) {
  bool passed = true;
  if (!args.json && !args.chosen.besides.empty()) print_beside_heading(std::cout);
  for (const beside_workload& work : args.chosen.besides) {
    for (const scenario& what : work.scenarios) {
      const std::string label = std::string(work.name) + " (" + std::string(what.load_name) + ')';
      passed &= attempt(label, [&] {
        for (const beside_row& each : measure(work, what, args.plan)) {
          so_far.beside_rows.push_back(each);
          if (!args.json) print_beside_row(std::cout, each);
          if (each.misses_floor()) missed.push_back(label + ", for " + describe(each.request));
        }
      });
      save(args, so_far);
    }
  }
  return passed;
}

bool run_checks(const arguments& args, misses& missed) {
  std::ostream& out = args.json ? std::cerr : std::cout;
  bool passed = true;
  if (!args.chosen.checks.empty()) print_finding_heading(out);
  for (const check& each : args.chosen.checks) {
    passed &= attempt(each.name, [&] {
      for (const finding& found : each.run(args.plan)) {
        print_finding(out, each.name, found);
        if (!found.met.value_or(true)) missed.emplace_back(each.name);
      }
    });
  }
  return passed;
}

bool run(const arguments& args) {
  const std::string gpu = open_gpu();
  if (!args.json) print_title(std::cout, gpu, args.plan);
  misses missed;
  report measured;
  save(args, measured);
  const bool workloads_passed = run_workloads(args, measured, missed);
  const bool besides_passed = run_besides(args, measured, missed);
  if (args.json) print_json(std::cout, measured);
  const bool checks_passed = run_checks(args, missed);
  for (const std::string& each : missed) complain("missed the floor of " + each);
  return workloads_passed && besides_passed && checks_passed;
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  try {
    return bench::run(bench::parse_arguments(argc, argv)) ? 0 : 1;
  } catch (const std::exception& failure) {
    bench::complain(failure.what());
    return 1;
  }
}
