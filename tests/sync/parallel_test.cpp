// What the library asks of oneTBB.

#include "sync/parallel.hpp"

#include <unistd.h>

#include <csignal>

#include "support/support.hpp"

namespace tasuki::testing::parallel_test {
namespace {

/// Each thread starts once the one before has ended, in a way that ThreadSanitizer does not take for an order.
/// oneTBB then gives it the memory of the other's arenas.
void on_threads_in_turn(std::size_t count, void (*work)()) {
  std::vector<std::atomic<pid_t>> ids(count);
  std::vector<std::jthread> threads;
  for (std::atomic<pid_t>& id : ids) {
    threads.emplace_back([&id, work] {
      work();
      id.store(gettid(), std::memory_order_relaxed);  // pairs with nothing, on purpose
    });
    ASSERT_TRUE(eventually([&] {
      const pid_t seen = id.load(std::memory_order_relaxed);
      return seen != 0 && tgkill(getpid(), seen, 0) != 0;
    }));
  }
}

std::atomic<std::size_t> done{0};

void count(std::size_t amount) { done.fetch_add(amount, std::memory_order_relaxed); }

TEST(parallel, work_from_threads_that_have_ended_runs) {
  done = 0;
  on_threads_in_turn(8, [] { detail::parallel::enqueue([] { count(1); }); });
  EXPECT_TRUE(eventually([] { return done == 8; }));
}

TEST(parallel, threads_that_come_and_go_run_whole_loops) {
  done = 0;
  on_threads_in_turn(8, [] {
    detail::parallel::for_pieces(
        100, [](void*, std::size_t begin, std::size_t end) { count(end - begin); }, nullptr);
  });
  EXPECT_EQ(done, 800U);
}

}  // namespace
}  // namespace tasuki::testing::parallel_test
