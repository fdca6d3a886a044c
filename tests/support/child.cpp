#include "support/child.hpp"

#include <gtest/gtest-spi.h>
#include <unistd.h>

#include <cstdlib>
#include <iostream>

namespace tasuki::testing {

void run_and_exit(const std::function<void()>& scenario) {
  alarm(60);
  // A death test's child prints no failures, and its parent shows only what went to standard error.
  ::testing::TestPartResultArray results;
  {
    const ::testing::ScopedFakeTestPartResultReporter collect(
        ::testing::ScopedFakeTestPartResultReporter::INTERCEPT_ALL_THREADS, &results);
    scenario();
  }
  for (int i = 0; i != results.size(); ++i) std::cerr << results.GetTestPartResult(i);
  std::exit(results.size() == 0 ? 0 : 1);  // NOLINT(concurrency-mt-unsafe): a normal exit is part of the test
}

}  // namespace tasuki::testing
