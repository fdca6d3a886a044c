#include "sched/task_state.hpp"

#include "support/support.hpp"

namespace tasuki::testing::task_state_test {
namespace {

using detail::task_state;
using aborted = task_state::aborted;
using released = task_state::released;

TEST(task_state, exactly_one_of_the_waker_and_the_owner_queues_it) {
  task_state state;
  EXPECT_FALSE(state.wake());
  EXPECT_EQ(state.release(), released::ready);
  EXPECT_FALSE(state.wake());
  ASSERT_TRUE(state.acquire());
  EXPECT_EQ(state.release(), released::parked);
  EXPECT_TRUE(state.wake());
}

TEST(task_state, whoever_aborts_a_parked_task_owns_it) {
  task_state state;
  ASSERT_EQ(state.release(), released::parked);
  EXPECT_EQ(state.abort(errc::timed_out), aborted::yours_to_end);
  EXPECT_EQ(state.abort(errc::cancelled), aborted::too_late);
  EXPECT_FALSE(state.wake());
  EXPECT_FALSE(state.acquire());
  EXPECT_EQ(state.reason(), errc::timed_out);
}

TEST(task_state, it_starts_or_is_aborted_and_never_both) {
  task_state late;
  EXPECT_EQ(late.abort(errc::cancelled), aborted::left_to_owner);
  EXPECT_FALSE(late.start());
  EXPECT_EQ(late.release(), released::aborted);

  task_state in_time;
  in_time.set(task_state::flag::awaited);
  EXPECT_TRUE(in_time.start());
  EXPECT_EQ(in_time.abort(errc::cancelled), aborted::too_late);
  EXPECT_TRUE(in_time.finish());
}

}  // namespace
}  // namespace tasuki::testing::task_state_test
