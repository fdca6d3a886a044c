// A group's limits and figures.

#include "support/batches.hpp"
#include "support/support.hpp"

namespace tasuki::testing::group_test {
namespace {

/// Returns when the one dispatcher has taken every job before this call as far as it can go.
void settle(runtime& rt) { rt.with().submit(nothing).wait(); }

TEST(group, refuses_wrong_limits_and_handles) {
  test_runtime rt;
  test_runtime other;
  EXPECT_EQ(code_of([&] { static_cast<void>(rt.make_group({.max_pending = 0})); }), errc::invalid_argument);
  EXPECT_EQ(code_of([&] { static_cast<void>(rt.make_group({.max_in_flight = 0})); }), errc::invalid_argument);
  EXPECT_EQ(code_of([&] { static_cast<void>(group().stats()); }), errc::invalid_argument);
  EXPECT_TRUE(contains(text_of([&] { rt.with().group({}).submit(nothing); }), "empty handle"));
  EXPECT_TRUE(
      contains(text_of([&] { rt.with().group(other.make_group()).launch(nothing); }), "another runtime"));
  EXPECT_EQ(rt.stats().jobs_queued, 0U);
}

TEST(group, bounds_its_pending_jobs_and_no_others) {
  test_runtime rt;
  const group own = rt.make_group({.name = "a\n", .max_pending = 2});
  const auto data = rt.make_buffer<word>(1);
  const auto request = rt.with(reads(data)).group(own);
  auto held = data.host_write();
  held.detach();
  const job first = request.submit(nothing);
  request.on_host(nothing);
  EXPECT_EQ(request.try_submit(nothing).error(), errc::overloaded);
  EXPECT_EQ(request.try_on_host(nothing).error(), errc::overloaded);
  const std::string late =
      text_of([&] { std::decay_t<decltype(request)>(request).timeout(1ms).submit(nothing); });
  EXPECT_TRUE(contains(late, "its group's pending jobs (max_pending is 2)"));
  EXPECT_TRUE(contains(late, R"(group "a\u000a")"));
  EXPECT_TRUE(rt.with(reads(data)).try_submit(nothing));
  EXPECT_EQ(own.stats().pending, 2U);
  EXPECT_EQ(own.stats().calls_overloaded, 2U);
  EXPECT_EQ(own.stats().calls_timed_out, 1U);

  std::jthread third([&] { request.submit(nothing); });
  ASSERT_TRUE(blocked_threads(rt, 1));
  EXPECT_TRUE(first.cancel());
  third.join();
  held.release();
  rt.shutdown();
  EXPECT_EQ(own.stats().pending, 0U);
  EXPECT_EQ(own.stats().jobs_succeeded, 2U);
  EXPECT_EQ(own.stats().jobs_cancelled, 1U);
}

TEST(group, keeps_jobs_on_the_host_at_its_limit_in_flight) {
  std::atomic<int> begun = 0;
  test_runtime rt({.dispatchers = 1});
  const group own = rt.make_group({.max_in_flight = 2});
  const auto request = rt.with().group(own);
  const gate kernel;
  request.launch(kernel.body());
  request.submit(kernel.body());
  const job third = request.submit([&](stream) { ++begun; });
  rt.with().priority(priority::urgent).launch(nothing).wait();
  ASSERT_TRUE(eventually([&] { return own.stats().in_flight == 2; }));
  EXPECT_EQ(request.try_launch(nothing).error(), errc::overloaded);
  EXPECT_TRUE(contains(text_of([&] { std::decay_t<decltype(request)>(request).timeout(1ms).launch(nothing); }),
                       "jobs in flight (max_in_flight is 2)"));
  request.on_host(nothing).wait();
  std::jthread fourth([&] { request.launch([&](stream) { ++begun; }); });
  ASSERT_TRUE(blocked_threads(rt, 1));
  EXPECT_EQ(begun, 0);
  kernel.open();
  third.wait();
  fourth.join();
  rt.shutdown();
  EXPECT_EQ(begun, 2);
  EXPECT_EQ(own.stats().in_flight, 0U);
}

TEST(group, sheds_independent_frames_that_the_device_cannot_take_in_time) {
  std::atomic<int> begun = 0;
  test_runtime rt;
  const group own = rt.make_group({.max_in_flight = 1});
  const gate kernel;
  rt.with().group(own).launch(kernel.body());
  std::vector<job> frames;
  for (const buffer<word>& each : make_buffers(rt, 100))
    frames.push_back(
        rt.with(reads(each)).group(own).timeout(5ms).submit([&](stream, const_words) { ++begun; }));
  for (const job& each : frames) EXPECT_EQ(code_of([&] { each.wait(); }), errc::timed_out);
  kernel.open();
  rt.with().group(own).submit(nothing).wait();
  EXPECT_EQ(begun, 0);
  const group_statistics seen = own.stats();
  EXPECT_EQ(seen.jobs_timed_out, 100U);
  EXPECT_GE(seen.wait_median, 5ms);
  EXPECT_GE(seen.wait_p99, seen.wait_median);
}

TEST(group, has_its_place_back_once_a_lease_has_the_result) {
  test_runtime rt;
  const group own = rt.make_group({.max_in_flight = 1});
  const auto data = rt.make_buffer<word>(1);
  for (word round = 1; round != 50; ++round) {
    ASSERT_TRUE(rt.with(writes(data)).group(own).try_launch([](stream s, words to) { add(s, to, 1); }));
    ASSERT_EQ(data.host_read()[0], round);
  }
}

TEST(group, has_its_place_back_after_a_failure) {
  test_runtime rt;
  const group own = rt.make_group({.max_pending = 1, .max_in_flight = 1});
  const auto request = rt.with().group(own);
  const auto throws = [](stream) { throw std::runtime_error("no"); };
  EXPECT_THROW(request.launch(throws), std::runtime_error);
  EXPECT_EQ(code_of([&] { request.submit(throws).wait(); }), errc::job_failed);
  request.submit(nothing).wait();
  EXPECT_EQ(own.stats().jobs_failed, 2U);
}

TEST(group, outlives_its_handles_and_its_runtime) {
  group kept;
  {
    test_runtime rt;
    kept = rt.make_group({.max_in_flight = 1});
    const gate kernel;
    const group dropped = rt.make_group({.max_in_flight = 1});
    for (int i = 0; i != 3; ++i) rt.with().group(dropped).submit(kernel.body());
    rt.with().group(kept).submit(nothing);
  }
  EXPECT_EQ(kept.stats().jobs_succeeded, 1U);
}

TEST(group, at_its_limit_takes_no_member_of_a_pool) {
  test_runtime rt({.dispatchers = 1});
  const pool<int> members(rt, 2, [](std::size_t) { return 0; });
  const group own = rt.make_group({.max_in_flight = 1});
  const gate kernel;
  for (int i = 0; i != 5; ++i) rt.with(one_of(members)).group(own).submit(kernel.body());
  ASSERT_TRUE(kernel.reached());
  rt.with(one_of(members)).submit(nothing).wait();
}

// Batches.

TEST(group, counts_a_batch_once_and_its_backlog_leaves_in_full_batches) {
  test_runtime rt({.dispatchers = 1});
  const group own = rt.make_group({.max_in_flight = 1});
  const gate kernel;
  const mixer mixing(rt, {.max_size = 4}, [&](stream s, auto) { kernel.hold(s); });
  const auto data = make_buffers(rt, 9, 8, placement::mapped);
  const auto submit = [&](word i) { return mixing.on(data[i]).group(own).submit(mixing.kind(i)); };
  submit(0);
  ASSERT_TRUE(kernel.reached());
  for (word i = 1; i != 9; ++i) {
    submit(i);
    settle(rt);
  }
  EXPECT_EQ(own.stats().in_flight, 1U);
  EXPECT_EQ(mixing.batches().size(), 1U);
  kernel.open();
  rt.shutdown();
  EXPECT_EQ(mixing.batches(), (salt_lists{{0}, {1, 2, 3, 4}, {5, 6, 7, 8}}));
  EXPECT_EQ(own.stats().in_flight, 0U);
}

TEST(group, shares_a_batch_with_others_which_leave_without_it_when_it_is_full) {
  test_runtime rt;
  const std::array groups{rt.make_group({.max_in_flight = 1}), rt.make_group({.max_in_flight = 1})};
  const gate kernel;
  const mixer mixing(rt, exactly(4), [&](stream s, auto) { kernel.hold(s); });
  const auto data = make_buffers(rt, 8, 8, placement::mapped);
  for (word i = 0; i != 4; ++i) mixing.on(data[i]).group(groups[i % 2]).submit(mixing.kind(i));
  ASSERT_TRUE(kernel.reached());
  EXPECT_EQ(groups[0].stats().in_flight + groups[1].stats().in_flight, 2U);

  const job held_back = mixing.on(data[4]).group(groups[0]).submit(mixing.kind(word{4}));
  for (word i = 5; i != 8; ++i) mixing.submit(data[i], i);
  ASSERT_TRUE(eventually([&] { return mixing.batches().size() == 2; }));
  EXPECT_TRUE(held_back.cancel());
  kernel.open();
  rt.shutdown();
  EXPECT_EQ(mixing.batches(), (salt_lists{{0, 1, 2, 3}, {5, 6, 7}}));
  EXPECT_EQ(groups[0].stats().in_flight + groups[1].stats().in_flight, 0U);
}

TEST(group, holds_back_batched_launches_too) {
  test_runtime rt;
  const group own = rt.make_group({.max_in_flight = 3});
  const mixer mixing(rt, {}, [&](stream, auto) { EXPECT_LE(own.stats().in_flight, 3U); });
  const auto data = make_buffers(rt, 8);
  on_threads(8, [&](std::size_t i) {
    for (int round = 0; round != 20; ++round)
      mixing.on(data[i]).group(own).launch(mixing.kind(static_cast<word>(i))).wait();
  });
  EXPECT_EQ(own.stats().jobs_succeeded, 160U);
  EXPECT_EQ(own.stats().in_flight, 0U);
}

// Deadlock.

TEST(group, a_wait_for_its_room_behind_the_callers_lease_is_refused) {
  test_runtime rt;
  const group own = rt.make_group({.name = "a", .max_pending = 1});
  const auto data = rt.make_buffer<word>(1);
  const auto held = data.host_write();
  rt.with(reads(data)).group(own).submit(nothing);
  const std::optional<error> refused = error_from([&] { rt.with().group(own).submit(nothing); });
  ASSERT_TRUE(refused);
  EXPECT_EQ(refused->code(), errc::would_deadlock);
  EXPECT_TRUE(contains(refused->what(), R"(room in group "a")"));
}

TEST(group, a_full_queue_is_no_deadlock_for_one_whose_own_jobs_can_end) {
  test_runtime rt({.max_pending_jobs = 1});
  const group own = rt.make_group();
  const auto data = rt.make_buffer<word>(1);
  const gate kernel;
  const auto held = data.host_write();
  rt.with(reads(data)).submit(nothing);
  rt.with().group(own).submit(kernel.body());
  const std::jthread opener([&] {
    EXPECT_TRUE(blocked_threads(rt, 1));
    kernel.open();
  });
  rt.with().group(own).submit(nothing).wait();
}

TEST(group, a_member_that_waits_for_the_place_of_a_job_that_waits_for_it_is_refused) {
  test_runtime rt({.dispatchers = 1});
  const pool<int> members(rt, 1, [](std::size_t) { return 0; });
  const group own = rt.make_group({.max_in_flight = 1});
  const gate worker;
  errc outcome{};
  const job holder = rt.with(one_of(members)).on_host([&](int&) {
    worker.hold_this_thread();
    outcome = code_of([&] { rt.with().group(own).launch(nothing); });
  });
  ASSERT_TRUE(worker.reached());
  const job has_the_place = rt.with(one_of(members)).group(own).submit(nothing);
  settle(rt);
  worker.open();
  holder.wait();
  has_the_place.wait();
  EXPECT_EQ(outcome, errc::would_deadlock);
}

}  // namespace
}  // namespace tasuki::testing::group_test
