#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "scenarios.hpp"
#include "trial.hpp"

namespace stress {

struct outcome {
  std::uint64_t jobs = 0;
  std::uint64_t leases = 0;
  std::optional<std::int64_t> growth{};  ///< Resident bytes since the warm-up, if the run lasted beyond it.
  bool growth_judged = false;
  std::string failure{};  ///< Empty if the run passed.
  std::string caught{};   ///< The finding that a racy run was meant to cause.
  bool hung = false;      ///< Its threads are still stuck, so the process can only `_Exit`.
};

/// Runs a scenario on other threads, while this one watches for findings, hangs and growing memory, and calls
/// `tick` many times a second. One at a time, since findings and resident memory belong to the process.
outcome supervise(const scenario& which, const plan& asked, const std::function<void()>& tick);

}  // namespace stress
