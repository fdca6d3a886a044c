#include "harness/compare.hpp"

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
  std::vector<team> teams;
  teams.reserve(plan.copies * rivals.size());
  for (std::size_t copy = 0; copy != plan.copies; ++copy) {
    for (const team_factory& make : rivals) teams.push_back(set_up(make, threads));
  }
  for (const team& each : teams) run_round(each, plan.round_time / 2, latencies);

  std::vector<std::vector<figures>> rounds(rivals.size());
  for (std::size_t round = 0; round != plan.rounds; ++round) {
    const std::size_t first_of_copy = round % plan.copies * rivals.size();
    for (std::size_t turn = 0; turn != rivals.size(); ++turn) {
      // The order rotates, so that a machine that drifts favours nobody.
      const std::size_t rival = (round + turn) % rivals.size();
      rounds[rival].push_back(run_round(teams[first_of_copy + rival], plan.round_time, latencies));
    }
  }

  for (const team& each : teams) each.verify();
  std::vector<figures> results;
  results.reserve(rounds.size());
  for (const auto& each : rounds) results.push_back(medians(each));
  return results;
}

}  // namespace bench
