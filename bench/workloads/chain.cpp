#include "workloads/chain.hpp"

#include <string>

namespace bench {

void chain::verify(word found) const {
  if (found == expected_) return;
  throw wrong_result("a job was lost, doubled or out of order: its buffer holds " + std::to_string(found) +
                     ", not " + std::to_string(expected_));
}

void tasuki_chain::run_job() {
  const word value = chain_.next();
  last_ = rt_.with(tasuki::writes(state_)).launch([&](tasuki::stream s, auto state) {
    launch_fold(s, state.data(), value);
  });
}

void queued_chain::run_job() {
  last_ = rt_.with(tasuki::writes(state_)).submit([value = chain_.next()](tasuki::stream s, auto state) {
    launch_fold(s, state.data(), value);
  });
}

}  // namespace bench
