#include <gtest/gtest.h>
#include <unistd.h>

namespace {

/// Gives each test a time limit also where CTest does not run it. SIGALRM ends the process.
class watchdog final : public testing::EmptyTestEventListener {
  void OnTestStart(const testing::TestInfo& /*test*/) override { alarm(90); }
};

}  // namespace

int main(int argc, char** argv) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // a child must start afresh to use a GPU
  testing::InitGoogleTest(&argc, argv);
  testing::UnitTest::GetInstance()->listeners().Append(new watchdog);
  return RUN_ALL_TESTS();
}
