#include "support/support.hpp"
#include "sync/polling.hpp"

namespace tasuki::testing::sync_test {
namespace {

// One that only yielded would starve a thread of lower real-time priority, and might be waiting for it.
TEST(poll_until, leaves_its_core_while_it_waits) {
  std::atomic<bool> polled = false;
  std::atomic<bool> done = false;
  const std::jthread poller([&] {
    detail::poll_until([&] {
      polled = true;
      return done.load();
    });
  });
  EXPECT_TRUE(eventually([&] { return polled && other_threads_sleep(); }));
  done = true;
}

}  // namespace
}  // namespace tasuki::testing::sync_test
