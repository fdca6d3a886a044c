#include "harness/compare.hpp"

#include <algorithm>
#include <cstddef>
#include <future>

#include "harness/quantile.hpp"

namespace bench {
namespace {

figures medians(const std::vector<figures>& rounds) {
  const auto median_of = [&](double figures::* member) {
    std::vector<double> values;
    values.reserve(rounds.size());
    for (const figures& each : rounds) values.push_back(each.*member);
    return median(values);
  };
  return {median_of(&figures::per_second), median_of(&figures::p99_us), median_of(&figures::cpu_us)};
}

}  // namespace

team set_up(const team_factory& make, unsigned threads) {
  return std::async(std::launch::async, make, threads).get();
}

std::vector<figures> compare(const std::vector<team_factory>& rivals, unsigned threads, const schedule& plan,
                             sampling latencies) {
  // The order rotates, so that neither a machine that drifts nor the order of making favours anybody.
  const auto in_turn = [&](std::size_t first, const auto& visit) {
    for (std::size_t turn = 0; turn != rivals.size(); ++turn) visit((first + turn) % rivals.size());
  };
  const std::size_t copies = std::min(plan.copies, plan.rounds);
  std::vector<team> teams(copies * rivals.size());
  const auto team_at = [&](std::size_t copy, std::size_t rival) -> team& {
    return teams[(copy * rivals.size()) + rival];
  };
  for (std::size_t copy = 0; copy != copies; ++copy) {
    in_turn(copy, [&](std::size_t rival) { team_at(copy, rival) = set_up(rivals[rival], threads); });
  }
  for (const team& each : teams) run_round(each, plan.round_time / 2, latencies);

  std::vector<std::vector<figures>> rounds(rivals.size());
  for (std::size_t round = 0; round != plan.rounds; ++round) {
    const std::size_t copy = round % copies;
    in_turn(copy + (round / copies), [&](std::size_t rival) {
      rounds[rival].push_back(run_round(team_at(copy, rival), plan.round_time, latencies));
    });
  }

  for (const team& each : teams) each.verify();
  std::vector<figures> results;
  results.reserve(rounds.size());
  for (const auto& each : rounds) results.push_back(medians(each));
  return results;
}

}  // namespace bench
