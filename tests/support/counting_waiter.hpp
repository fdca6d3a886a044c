#pragma once

#include <vector>

#include "sync/ready_queue.hpp"

namespace tasuki::testing {

/// Stands in for a task where a layer is tested alone.
class counting_waiter final : public detail::runnable {
 public:
  explicit counting_waiter(detail::group_id own = detail::no_group) noexcept { set_group(own); }

  void wake() noexcept override { ++wakes; }
  void run(detail::wake_set& /*ready*/) override {}

  int wakes = 0;
};

using counting_waiters = std::vector<boost::intrusive_ptr<counting_waiter>>;

inline counting_waiters make_waiters(std::size_t count) {
  counting_waiters all;
  while (all.size() != count) all.emplace_back(new counting_waiter);
  return all;
}

inline std::vector<int> wakes_of(const counting_waiters& all) {
  std::vector<int> wakes;
  for (const auto& each : all) wakes.push_back(each->wakes);
  return wakes;
}

}  // namespace tasuki::testing
