#include <vector>

#include "support/counting_waiter.hpp"
#include "support/support.hpp"
#include "sync/combiner.hpp"
#include "sync/queue_limit.hpp"
#include "sync/timer.hpp"

namespace tasuki::testing::queues_test {
namespace {

TEST(wait_list, keeps_the_order_and_lets_go_of_one_that_leaves) {
  const auto all = make_waiters(3);
  detail::wait_list list;
  std::atomic<std::size_t> total = 10;
  list.count_in(total);
  list.push(*all[0]);
  list.push(*all[1]);
  EXPECT_EQ(list.push(*all[2], true), 13U);
  all[0]->leave_list();
  EXPECT_TRUE(all[0]->unique());
  EXPECT_FALSE(list.remove(*all[0]));
  EXPECT_EQ(list.pop_front(), all[2]);
  EXPECT_EQ(list.pop_front(), all[1]);
  EXPECT_TRUE(list.empty());
  EXPECT_EQ(total, 10U);
}

TEST(ready_queue, gives_urgent_ones_first_and_keeps_the_order_across_a_removal) {
  const auto all = make_waiters(5);
  detail::ready_queue queue;
  for (std::size_t i = 0; i != 3; ++i) queue.push(*all[i], priority::normal);
  EXPECT_TRUE(queue.remove(*all[1], priority::normal));
  EXPECT_TRUE(all[1]->unique());
  EXPECT_FALSE(queue.remove(*all[1], priority::normal));
  queue.push(*all[3], priority::normal);
  queue.push(*all[4], priority::urgent);
  for (const std::size_t next : {4U, 0U, 2U, 3U}) EXPECT_EQ(queue.pop(), all[next]);
  EXPECT_EQ(queue.pop(), nullptr);
}

TEST(queue_limit, serves_in_order_and_passes_on_a_place_that_came_too_late) {
  const auto all = make_waiters(2);
  detail::queue_limit room(1);
  ASSERT_TRUE(room.try_take(detail::no_group));
  room.join(*all[0]);
  room.join(*all[1]);
  room.give_back(detail::no_group);
  EXPECT_FALSE(room.try_take(detail::no_group));
  EXPECT_EQ(wakes_of(all), (std::vector{1, 0}));
  room.leave(*all[0]);
  EXPECT_EQ(wakes_of(all), (std::vector{1, 1}));
  EXPECT_FALSE(room.try_take(detail::no_group));
}

TEST(wait_list, gives_groups_turns_and_a_newcomer_the_last) {
  counting_waiters all;
  for (const detail::group_id group : {0U, 0U, 1U, 1U, 1U, 2U, 3U})
    all.emplace_back(new counting_waiter(group));
  detail::wait_list list;
  for (std::size_t i = 0; i != 6; ++i) list.push(*all[i]);
  EXPECT_EQ(list.pop_front(), all[0]);
  EXPECT_EQ(list.front_of(1), all[2]);
  EXPECT_EQ(list.front_of(3), nullptr);
  list.push(*all[6]);
  EXPECT_TRUE(list.remove(*all[3]));
  for (const std::size_t next : {2U, 5U, 1U, 6U, 4U}) EXPECT_EQ(list.pop_front(), all[next]);
  EXPECT_TRUE(list.empty());
}

TEST(wait_list, gives_groups_that_come_back_their_turns_in_that_order) {
  counting_waiters all;
  for (const detail::group_id group : {3U, 0U, 1U, 2U, 1U}) all.emplace_back(new counting_waiter(group));
  detail::wait_list list;
  list.push(*all[1], true);
  list.push(*all[0]);
  for (std::size_t i = 2; i != 5; ++i) list.push(*all[i], true);
  for (const std::size_t next : {1U, 4U, 3U, 0U, 2U}) EXPECT_EQ(list.pop_front(), all[next]);
}

TEST(queue_limit, lets_a_waiter_in_when_its_group_has_no_place_left) {
  for (const detail::group_id own : {0U, 1U}) {
    const counting_waiters all{new counting_waiter(2), new counting_waiter(own)};
    detail::queue_limit room(1);
    ASSERT_TRUE(room.try_take(2) && room.try_take(own));
    for (const auto& each : all) room.join(*each);
    EXPECT_EQ(wakes_of(all), (std::vector{0, 0}));
    room.give_back(own);
    room.serve();
    EXPECT_EQ(wakes_of(all), (std::vector{0, 1}));
    EXPECT_EQ(room.used(), 2U);
  }
}

TEST(combiner, the_next_leader_takes_those_who_came_meanwhile) {
  const auto all = make_waiters(3);
  detail::combiner turns(1);
  detail::wake_set followers;
  ASSERT_TRUE(turns.try_lead(false, followers, 8));
  EXPECT_FALSE(turns.try_lead(false, followers, 8));
  for (const auto& each : all) turns.join(*each, false);
  turns.end_turn();
  EXPECT_EQ(wakes_of(all), (std::vector{1, 0, 0}));
  ASSERT_TRUE(turns.leave(*all[0]));
  ASSERT_TRUE(turns.try_lead(false, followers, 1));
  EXPECT_EQ(followers, detail::wake_set{all[1]});
  EXPECT_FALSE(turns.leave(*all[1]));
  EXPECT_TRUE(turns.leave(*all[2]));
}

TEST(timer, calls_in_the_order_of_time_and_skips_what_was_cancelled) {
  detail::timer calls;
  std::vector<int> made;
  std::atomic<bool> over = false;
  const auto now = detail::clock::now();
  calls.call_at(now - 1s, [&] { made.push_back(2); });
  calls.cancel(calls.call_at(now - 2s, [&] { made.push_back(0); }));
  calls.call_at(now - 3s, [&] { made.push_back(1); });
  calls.call_at(now, [&] { calls.hurry(); });
  calls.call_at(now + 1h, [&] { over = true; });
  calls.start("timer");
  EXPECT_TRUE(eventually([&] { return over.load(); }));
  calls.stop();
  EXPECT_EQ(made, (std::vector{1, 2}));
}

}  // namespace
}  // namespace tasuki::testing::queues_test
