#pragma once

#include <gtest/gtest.h>

#include <functional>

namespace tasuki::testing {

/// Runs `scenario` in a fresh process, which must end with status 0. For faults, forks and exits.
#define TASUKI_EXPECT_IN_CHILD(scenario) \
  EXPECT_EXIT(::tasuki::testing::run_and_exit(scenario), ::testing::ExitedWithCode(0), "")

[[noreturn]] void run_and_exit(const std::function<void()>& scenario);

}  // namespace tasuki::testing
