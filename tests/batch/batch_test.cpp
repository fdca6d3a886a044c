// Which jobs leave together, and when.

#include "support/batches.hpp"
#include "support/spy.hpp"

namespace tasuki::testing::batch_test {
namespace {

constexpr options small{.max_streams = 10, .max_jobs_per_stream = 8};

struct with_a_span {
  words to;
};
struct with_a_base : with_a_span {
  thread_block has_no_default_constructor;
};
static_assert(detail::holds_no_reference<with_a_base>);

class batched : public ::testing::TestWithParam<placement> {};

TEST_P(batched, jobs_of_many_threads_and_sizes_leave_in_one_launch) {
  spied_runtime rt(small);
  const mixer mixing(*rt, exactly(12));
  const auto weights = rt->make_buffer<word>(5, {.placement = GetParam()});
  assign(weights, 1000);
  const std::size_t before = rt.calls(operation::run);
  on_threads(12, [&](std::size_t thread) {
    const auto own = rt->make_buffer<word>(thread * 91, {.placement = GetParam()});
    const auto salt = static_cast<word>(thread);
    if (thread % 2 == 1) std::ranges::fill(own.host_write(), salt);
    rt->with(writes(own), reads(weights)).submit(mixing.kind(salt));
    EXPECT_TRUE(all_equal(own, (salt % 2 * salt * 3) + 1000 + salt));
  });
  // A `device` buffer's upload may still be running, and jobs that follow other work leave apart.
  EXPECT_LE(rt.calls(operation::run) - before, GetParam() == placement::device ? 2U : 1U);
  EXPECT_EQ(rt->stats().batches, mixing.batches().size());
  EXPECT_EQ(rt->stats().batched_jobs, 12U);
}

INSTANTIATE_TEST_SUITE_P(placement, batched, all_placements(), placement_name);

TEST(batching, a_lone_job_leaves_at_once_and_later_ones_gather_behind_it) {
  test_runtime rt(small);
  const gate launching;
  const mixer mixing(rt, {}, [&](stream, batch<mix_job>) { launching.hold_this_thread(); });
  const auto data = make_buffers(rt, 4);
  mixing.submit(data[0], 0);
  ASSERT_TRUE(launching.reached());
  for (word i = 1; i != 4; ++i) mixing.submit(data[i], i);
  launching.open();
  rt.shutdown();
  EXPECT_EQ(mixing.batches(), (salt_lists{{0}, {1, 2, 3}}));
}

TEST(batching, jobs_gather_while_four_batches_are_on_the_device) {
  test_runtime rt(small);
  const gate running;
  const mixer mixing(rt, {}, [&](stream s, batch<mix_job>) { running.hold(s); });
  const auto data = make_buffers(rt, 7, 8, placement::mapped);
  for (word i = 0; i != 4; ++i) {
    mixing.submit(data[i], i);
    ASSERT_TRUE(eventually([&] { return rt.stats().jobs_in_flight == i + 1; }));
  }
  for (word i = 4; i != 7; ++i) mixing.submit(data[i], i);
  rt.with().submit(nothing).wait();
  EXPECT_EQ(rt.stats().jobs_queued, 3U);
  running.open();
  EXPECT_TRUE(eventually([&] { return rt.stats().jobs_succeeded == 8; })) << "with nobody waiting";
  EXPECT_EQ(mixing.batches(), (salt_lists{{0}, {1}, {2}, {3}, {4, 5, 6}}));
}

TEST(batching, the_end_of_a_batch_wakes_all_who_wait_for_it) {
  test_runtime rt({.max_streams = 4, .spin = 0us});
  const gate running;
  const mixer mixing(rt, exactly(20), [&](stream s, batch<mix_job>) { running.hold(s); });
  const auto data = make_buffers(rt, 20, 8, placement::mapped);
  for (const auto& each : data) mixing.submit(each, 7);
  ASSERT_TRUE(eventually([&] { return rt.stats().jobs_in_flight == 20; }));
  const std::jthread opener([&] {
    EXPECT_TRUE(blocked_threads(rt, 20));
    running.open();
  });
  on_threads(20, [&](std::size_t thread) { EXPECT_TRUE(all_equal(data[thread], 7)); });
}

TEST(batching, a_cancelled_job_takes_no_place_in_a_batch) {
  test_runtime rt(small);
  const mixer mixing(rt, exactly(3));
  const auto data = make_buffers(rt, 4);
  EXPECT_TRUE(mixing.submit(data[0], 0).cancel());
  for (word i = 1; i != 4; ++i) mixing.submit(data[i], i);
  rt.shutdown();
  EXPECT_EQ(mixing.batches(), (salt_lists{{1, 2, 3}}));
}

TEST(batching, no_batch_passes_the_largest_size_and_shutdown_sends_the_rest) {
  test_runtime rt(small);
  const mixer mixing(rt, exactly(3));
  const auto data = make_buffers(rt, 7);
  for (word i = 0; i != 7; ++i) mixing.submit(data[i], i);
  ASSERT_TRUE(eventually([&] { return rt.stats().jobs_succeeded == 6; }));
  EXPECT_TRUE(contains(rt.dump(), "waited for its batch to leave"));
  rt.shutdown();
  salt_lists seen = mixing.batches();
  std::ranges::sort(seen);
  EXPECT_EQ(seen, (salt_lists{{0, 1, 2}, {3, 4, 5}, {6}}));
}

TEST(batching, a_batch_larger_than_a_kernels_parameters_is_done_whole) {
  test_runtime rt(small);
  const mixer mixing(rt, exactly(333));
  const auto data = make_buffers(rt, 333);
  for (word i = 0; i != data.size(); ++i) mixing.submit(data[i], i);
  for (word i = 0; i != data.size(); ++i) ASSERT_TRUE(all_equal(data[i], i));
  EXPECT_EQ(mixing.batches().size(), 1U);
}

TEST(batching, a_job_leaves_after_the_longest_delay_and_not_before) {
  test_runtime rt(small);
  const mixer mixing(rt, {.max_delay = 5ms});
  const auto data = rt.make_buffer<word>(8);
  for (int round = 0; round != 3; ++round) {
    const auto start = std::chrono::steady_clock::now();
    mixing.submit(data, 1).wait();
    EXPECT_GE(std::chrono::steady_clock::now() - start, 5ms);
  }
}

TEST(batching, an_urgent_job_waits_for_no_company) {
  test_runtime rt(small);
  const mixer mixing(rt, exactly(2));
  const auto data = make_buffers(rt, 2);
  const job patient = mixing.submit(data[0], 1);
  mixing.on(data[1]).priority(priority::urgent).submit(mixing.kind(word{2})).wait();
  EXPECT_FALSE(patient.done());
}

TEST(batching, conflicting_jobs_keep_their_order_among_other_jobs_and_leases) {
  test_runtime rt(small);
  const mixer mixing(rt);
  const auto data = rt.make_buffer<word>(300);
  auto held = data.host_write();
  word expected = 0;
  for (word salt = 1; salt != 60; ++salt) {
    if (salt % 7 == 0) {
      rt.with(writes(data)).submit([salt](stream s, words to) { mix(s, to, {}, salt); });
    } else {
      mixing.submit(data, salt);
    }
    expected = (expected * 3) + salt;
  }
  held.release();
  EXPECT_TRUE(all_equal(data, expected));
  for (const auto& each : mixing.batches()) EXPECT_EQ(each.size(), 1U);
}

TEST(batching, jobs_that_follow_running_work_hold_up_no_other) {
  test_runtime rt(small);
  const gate slow;
  const mixer mixing(rt, exactly(3));
  const auto data = make_buffers(rt, 3, 8, placement::mapped);
  const job earlier = rt.with(writes(data[0])).launch([&](stream s, words to) {
    slow.hold(s);
    fill(s, to, 5);
  });
  const job by_buffer = mixing.submit(data[0], 1);
  const job by_after = mixing.on(data[1]).after(earlier).submit(mixing.kind(word{2}));
  mixing.submit(data[2], 3).wait();
  ASSERT_TRUE(eventually([&] { return rt.stats().jobs_in_flight == 3; })) << "by an event, with no host wait";
  EXPECT_FALSE(by_buffer.done() || by_after.done());
  slow.open();
  EXPECT_TRUE(all_equal(data[0], 16));
  EXPECT_EQ(mixing.batches(), (salt_lists{{3}, {1, 2}}));
}

TEST(batching, small_mirrored_buffers_take_one_copy_call_each_way) {
  spied_runtime rt(small);
  const mixer mixing(*rt, exactly(40));
  const auto weights = rt->make_buffer<word>(16);
  for (word round = 1; round != 3; ++round) {
    assign(weights, round);
    const auto data = make_buffers(*rt, 40, 1024);
    for (word i = 0; i != 20; ++i) assign(data[i], i);  // the others have no host side yet
    const std::size_t before = rt.calls(operation::copy);
    for (const auto& each : data) rt->with(writes(each), reads(weights)).submit(mixing.kind(word{100}));
    for (word i = 0; i != 40; ++i) EXPECT_TRUE(all_equal(data[i], (i < 20 ? i * 3 : 0) + round + 100));
    EXPECT_EQ(rt.calls(operation::copy) - before, 2U);
  }
  EXPECT_EQ(rt->stats().uploads, 2 * 21U);
  EXPECT_EQ(rt->stats().downloads, 2 * 40U);
}

TEST(batching, large_results_and_those_beyond_an_eighth_of_the_pinned_limit_stay_on_the_device) {
  test_runtime rt({.max_streams = 4, .max_pinned_bytes = 1 << 20});
  const mixer mixing(rt);
  mixing.submit(rt.make_buffer<word>(20'000), 1).wait();
  EXPECT_EQ(rt.stats().pinned.peak, 0U);
  const auto data = make_buffers(rt, 20, 16'384);
  for (const auto& each : data) mixing.submit(each, 1).wait();
  EXPECT_EQ(rt.stats().pinned.used, 1U << 17);
  EXPECT_TRUE(all_equal(data.back(), 1));
}

TEST(batching, tokens_give_no_member_and_a_body_may_submit) {
  test_runtime rt(small);
  const mixer mixing(rt);
  const std::vector<token> guards{rt.make_token(), rt.make_token()};
  const auto data = make_buffers(rt, 2);
  const auto call = rt.with(writes(guards), writes(data[0]), reads(rt.make_token()), reads(data[1]));
  rt.with().launch([&](stream) { EXPECT_TRUE(call.try_submit(mixing.kind(word{9}))); });
  EXPECT_TRUE(all_equal(data[0], 9));
}

TEST(batching, a_kind_lasts_until_no_handle_call_or_job_is_left) {
  test_runtime rt(small);
  const auto data = make_buffers(rt, 2);
  auto captured = std::make_shared<int>();
  const std::weak_ptr<int> function = captured;
  batch_kind<mix_job> kind(rt,
                           [kept = std::move(captured)](stream s, batch<mix_job> jobs) { mix_all(s, jobs); });
  auto held = data[0].host_write();
  {
    const auto call = kind(word{9});
    kind = {};
    std::jthread([&] { rt.with(writes(data[0]), reads(data[1])).submit(call); }).join();
  }
  EXPECT_FALSE(function.expired());
  held.release();
  EXPECT_TRUE(all_equal(data[0], 9));
  EXPECT_TRUE(eventually([&] { return function.expired(); }));
}

}  // namespace
}  // namespace tasuki::testing::batch_test
