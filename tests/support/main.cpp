#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdlib>

namespace {

/// Gives each test a time limit also where CTest does not run it. SIGALRM ends the process.
class watchdog final : public testing::EmptyTestEventListener {
  void OnTestStart(const testing::TestInfo& /*test*/) override { alarm(90); }
};

}  // namespace

int main(int argc, char** argv) {
  // With the default of 8 hardware queues, a stream that a gate holds could hold up an unrelated one.
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);  // NOLINT(concurrency-mt-unsafe): there is one thread
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // a child must start afresh to use a GPU
  testing::InitGoogleTest(&argc, argv);
  testing::UnitTest::GetInstance()->listeners().Append(new watchdog);
  return RUN_ALL_TESTS();
}
