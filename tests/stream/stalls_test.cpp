// One slow job must not hold up work that has nothing to do with it.

#include <barrier>
#include <latch>

#include "base/scope_exit.hpp"
#include "support/support.hpp"

namespace tasuki::testing::stalls_test {
namespace {

void round_trip(runtime& rt, const buffer<word>& data, bool queued) {
  const auto body = [](stream s, words to) { add(s, to, 1); };
  assign(data, 1);
  (queued ? rt.with(writes(data)).submit(body) : rt.with(writes(data)).launch(body)).wait();
  EXPECT_TRUE(all_equal(data, 2));
}

TEST(stalls, a_long_kernel_holds_up_neither_dropped_buffers_nor_short_jobs_in_a_cold_process) {
  TASUKI_EXPECT_IN_CHILD([] {
    test_runtime rt;
    const gate pause;
    const job slow = rt.with().launch(pause.body());
    ASSERT_TRUE(pause.reached());
    on_threads(2, [&](std::size_t thread) {
      for (std::size_t i = 0; i != 24; ++i) {
        const std::size_t count = thread == 0 ? 1000 : 100'001 * (1 + (i % 4));
        round_trip(rt, rt.make_buffer<word>(count, {.placement = static_cast<placement>(i % 3)}), i % 2 == 0);
      }
    });
    EXPECT_FALSE(slow.done());
  });
}

TEST(stalls, a_lease_does_not_queue_behind_its_threads_unrelated_job) {
  test_runtime rt({.max_streams = 5});
  for (const placement where : {placement::mirrored, placement::device}) {
    const auto data = rt.make_buffer<word>(1000, {.placement = where});
    const gate pause;
    rt.with(overwrites(data)).launch([](stream s, words to) { fill(s, to, 4); });
    const job slow = rt.with().launch(pause.body());
    data.host_write()[0] += 1;
    EXPECT_EQ(data.host_read()[0], 5U);
    EXPECT_FALSE(slow.done());
  }
}

TEST(stalls, ten_thousand_jobs_behind_a_gate_leave_the_rest_responsive) {
  for (const bool as_chain : {true, false}) {
    test_runtime rt({.max_jobs_per_stream = 64});
    const auto gated = rt.make_buffer<word>(1, {.placement = placement::mapped});
    const auto other = rt.make_buffer<word>(100);
    const gate pause;
    rt.with(writes(gated)).submit(pause.body());
    for (int i = 0; i != 10'000; ++i) {
      if (as_chain) {
        rt.with(writes(gated)).submit([](stream s, words to) { add(s, to, 1); });
      } else {
        rt.with(reads(gated)).submit(nothing);
      }
    }
    ASSERT_TRUE(eventually([&] { return rt.stats().jobs_in_flight >= 64; }));
    std::jthread([&] {
      round_trip(rt, other, false);
      round_trip(rt, other, true);
      EXPECT_EQ(rt.with(writes(gated)).try_lease().error(), errc::busy);
    }).join();
    EXPECT_GE(rt.stats().jobs_queued, 10'000U - (4 * 64));
    pause.open();
    EXPECT_EQ(gated.host_write()[0], as_chain ? 10'000U : 0U);
  }
}

/// A chain of borrowing launches behind a gate, from any threads, must stop at one stream's limit.
void expect_chain_to_keep_to_one_stream(runtime& rt, priority level, word limit) {
  const auto gated = rt.make_buffer<word>(1, {.placement = placement::mapped});
  const auto chain = rt.with(writes(gated)).priority(level);
  const auto increment = [](stream s, words to) { add(s, to, 1); };
  const gate pause;
  chain.launch(pause.body());
  for (word i = 1; i != limit; ++i)
    on_threads(1, [&](std::size_t) { EXPECT_TRUE(chain.try_launch(increment)); });
  EXPECT_EQ(chain.try_launch(increment).error(), errc::overloaded);

  std::atomic<bool> opened{false};
  const std::jthread other([&] {
    EXPECT_TRUE(blocked_threads(rt, 1));
    rt.with().priority(level).launch(nothing).wait();
    opened = true;
    pause.open();
  });
  chain.launch([&](stream s, words to) {
    EXPECT_TRUE(opened);
    increment(s, to);
  });
  EXPECT_TRUE(all_equal(gated, limit));
}

TEST(stalls, a_chain_of_urgent_launches_does_not_fill_every_urgent_stream) {
  test_runtime rt({.max_streams = 5, .max_jobs_per_stream = 8});
  expect_chain_to_keep_to_one_stream(rt, priority::urgent, 8);
}

TEST(stalls, a_launch_does_not_wait_for_a_full_stream_on_which_other_work_follows_its_predecessor) {
  test_runtime rt({.max_streams = 5, .max_jobs_per_stream = 2});
  const auto shared = rt.make_buffer<word>(1, {.placement = placement::mapped});
  const auto reader = rt.with(reads(shared)).priority(priority::urgent);
  const gate writer;
  const gate first_reader;
  rt.with(writes(shared)).priority(priority::urgent).launch(writer.body());
  const job slow = reader.launch(first_reader.body());
  const job quick = reader.try_launch(nothing).value();
  writer.open();
  quick.wait();
  EXPECT_FALSE(slow.done());
}

TEST(stalls, a_chain_from_threads_with_no_stream_of_their_own_does_not_fill_every_lent_one) {
  constexpr std::ptrdiff_t owned = 8;
  test_runtime rt({.max_streams = 10, .max_jobs_per_stream = 8});
  std::latch all_owned(owned);
  std::latch over(1);
  std::vector<std::jthread> owners(owned);
  for (std::jthread& each : owners) {
    each = std::jthread([&] {
      rt.with().launch(nothing).wait();
      all_owned.count_down();
      over.wait();
    });
  }
  const detail::scope_exit dismiss_owners([&] { over.count_down(); });
  all_owned.wait();
  expect_chain_to_keep_to_one_stream(rt, priority::normal, 8);
}

TEST(stalls, threads_that_wait_for_a_long_job_sleep) {
  test_runtime rt({.max_streams = 5});
  const auto data = rt.make_buffer<word>(100);
  const gate pause;
  const job slow = rt.with(writes(data)).launch([&](stream s, words to) {
    pause.hold(s);
    add(s, to, 1);
  });
  const std::jthread waiters([&] {
    on_threads(32, [&](std::size_t thread) {
      if (thread % 2 == 0) slow.wait();
      EXPECT_TRUE(all_equal(data, 1));
    });
  });
  EXPECT_TRUE(blocked_threads(rt, 32));
  pause.open();
}

TEST(stalls, threads_hand_a_workspace_over_with_no_wait_for_the_device) {
  constexpr std::size_t threads = 8;
  test_runtime rt({.max_streams = 12});
  const auto workspace = rt.make_buffer<word>(1 << 18, {.placement = placement::device});
  std::vector<buffer<word>> results;
  results.reserve(threads);
  for (std::size_t i = 0; i != threads; ++i) results.push_back(rt.make_buffer<word>(workspace.size()));
  const gate pause;
  rt.with(writes(workspace)).launch(pause.body());
  on_threads(threads, [&](std::size_t thread) {
    rt.with(overwrites(workspace), overwrites(results[thread])).launch([&](stream s, words scratch, words out) {
      fill(s, scratch, static_cast<word>(thread));
      copy(s, out, scratch);
    });
  });
  EXPECT_EQ(rt.stats().jobs_in_flight, threads + 1);
  pause.open();
  for (std::size_t i = 0; i != threads; ++i) EXPECT_TRUE(all_equal(results[i], static_cast<word>(i)));
}

TEST(stalls, many_threads_share_one_memory_budget_without_failure) {
  constexpr std::size_t threads = 64;
  constexpr std::size_t limit = 16 << 20;
  test_runtime rt({.max_streams = 10, .max_jobs_per_stream = 16, .max_device_bytes = limit});
  on_threads(threads, [&](std::size_t thread) {
    // Each keeps at most two buffers, which together fit its share.
    std::array<buffer<word>, 2> kept;
    for (std::size_t i = 0, random = thread; i != 30; ++i) {
      random = (random * 6364136223846793005U) + 1442695040888963407U;
      buffer<word>& slot = kept.at((random >> 40) % 2);
      slot = {};
      slot = rt.make_buffer<word>((random >> 33) % (limit / threads / 2 / sizeof(word)),
                                  {.placement = placement::device});
      rt.with(overwrites(slot)).submit([](stream s, words) { busy(s, 100us); });
    }
  });
  rt.shutdown();
  EXPECT_EQ(rt.stats().jobs_succeeded, threads * 30);
  EXPECT_LE(rt.stats().device.peak, limit);
  EXPECT_EQ(rt.stats().device.used, 0U);
}

}  // namespace
}  // namespace tasuki::testing::stalls_test
