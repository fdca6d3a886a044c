#include <chrono>
#include <thread>

#include "checks/check.hpp"
#include "decimal.hpp"
#include "harness/clocks.hpp"
#include "workloads/chain.hpp"

namespace bench {
namespace {

constexpr std::chrono::milliseconds kernel_time{100};
constexpr double max_percent = 5;

class tasuki_waiter : public tasuki_chain {
 public:
  using tasuki_chain::tasuki_chain;

  void run_job() override {
    last_ = rt_.with(tasuki::writes(state_)).launch([&](tasuki::stream s, auto state) {
      launch_spin(s, kernel_time);
      launch_fold(s, state.data(), chain_.next());
    });
  }
};

/// Sleeps through the kernel, so that what the process uses is the driver's own threads' doing.
class hand_sleeper : public hand_chain {
 public:
  using hand_chain::hand_chain;

  void run_job() override {
    launch_spin(stream_.get(), kernel_time);
    hand_chain::run_job();
    std::this_thread::sleep_for(kernel_time);
  }
};

/// The process's share of one core. It is taken over all rounds together, because some systems count CPU time
/// in ticks that are longer than a round's whole allowance.
double percent_of_core(const team_factory& make, unsigned rounds) {
  const team waiter = set_up(make, 1);
  const auto wait_once = [&runner = *waiter.clients.front()] {
    runner.run_job();
    runner.finish();
  };
  wait_once();

  const clocks start = clocks::now();
  for (unsigned round = 0; round != rounds; ++round) wait_once();
  const clocks spent = clocks::now() - start;

  // The margin is for the two clocks' disagreement.
  if (spent.wall < 0.95 * rounds * kernel_time) throw wrong_result("a wait ended before its kernel");
  waiter.verify();
  return 100 * spent.cpu / spent.wall;
}

}  // namespace

std::vector<finding> check_waiting(const schedule& plan) {
  const double driver = percent_of_core(team_of<nothing, hand_sleeper>(), plan.rounds);
  const double whole = percent_of_core(team_of<tasuki::runtime, tasuki_waiter>(), plan.rounds);
  return {{.measured = decimal(whole, 1) + "% of a core",
           .target = "< " + decimal(max_percent, 0) + '%',
           .met = whole < max_percent,
           .details = "the whole process; the CUDA driver alone uses " + decimal(driver, 1) + '%'}};
}

}  // namespace bench
