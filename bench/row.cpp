#include "row.hpp"

#include <algorithm>

namespace bench {

bool comparison::misses_floor() const {
  if (goal == nullptr) return false;
  const bool held = rate_ratio() >= goal->floor && (!goal->max_p99 || p99_ratio() <= *goal->max_p99);
  return !held;
}

std::vector<comparison> row::comparisons() const {
  const auto goal_among = [&](const std::vector<target>& targets) {
    const auto goal = std::ranges::find(targets, threads, &target::threads);
    return goal != targets.end() ? &*goal : nullptr;
  };
  std::vector<comparison> all{{"hand", with_tasuki, by_hand, goal_among(work->targets)}};
  for (const auto& [other, result] : peers)
    all.push_back({other->name, with_tasuki, result, goal_among(other->targets)});
  return all;
}

}  // namespace bench
