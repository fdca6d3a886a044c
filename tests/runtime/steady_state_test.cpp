// What the library asks of the driver, by counting calls at the backend.

#include <barrier>

#include "base/failure.hpp"
#include "support/spy.hpp"
#include "support/support.hpp"

namespace tasuki::testing::steady_state_test {
namespace {

constexpr std::size_t mebibyte = 1 << 20;

void serve_requests(runtime& rt, const buffer<word>& weights, int count) {
  for (int i = 0; i != count; ++i) {
    const auto in = rt.make_buffer<word>(256, {.placement = static_cast<placement>(i % 3)});
    const auto out = rt.make_buffer<word>(256, {.placement = static_cast<placement>((i / 3) % 3)});
    assign(in, 2);
    auto call = rt.with(reads(in), reads(weights), overwrites(out));
    const auto body = [](stream s, const_words from, const_words, words to) { copy(s, to, from); };
    (i % 2 == 0 ? call.launch(body) : call.submit(body)).then(nothing);
    rt.with(reads(out)).on_host(nothing);
    ASSERT_TRUE(all_equal(out, 2));
  }
}

TEST(steady_state, makes_no_stream_event_allocation_release_or_synchronisation) {
  spied_runtime rt({.max_streams = 5,
                    .max_jobs_per_stream = 8,
                    .reserve_device_bytes = 8 * mebibyte,
                    .reserve_pinned_bytes = 8 * mebibyte});
  const auto weights = rt->make_buffer<word>(256);
  const auto stalling_calls = [&] {
    return std::vector{rt.calls(operation::create_stream), rt.calls(operation::create_event),
                       rt.calls(operation::allocate), rt.calls(operation::drain), rt.releases()};
  };
  const auto at_start = stalling_calls();
  for (int generation = 0; generation != 3; ++generation) {
    on_threads(8, [&](std::size_t) { serve_requests(*rt, weights, 45); });
  }
  EXPECT_EQ(stalling_calls(), at_start);
  EXPECT_EQ(rt->stats().leases, 3U * 8 * 45 * 2);
}

TEST(steady_state, a_pool_without_a_reserve_stops_growing_and_trims_on_request) {
  spied_runtime rt({.max_streams = 2});
  const auto churn = [&] {
    const auto data = rt->make_buffer<word>(mebibyte);
    assign(data, 1);
    rt->with(writes(data)).launch(nothing).wait();
  };
  churn();
  const std::size_t warm = rt.calls(operation::allocate);
  for (int i = 0; i != 5; ++i) churn();
  EXPECT_EQ(rt.calls(operation::allocate), warm);
  EXPECT_EQ(rt->stats().device.pooled, 4 * mebibyte);
  EXPECT_EQ(rt->trim(), 8 * mebibyte);
  EXPECT_EQ(rt.releases(), 4U);
  EXPECT_EQ(rt->stats().device.pooled + rt->stats().pinned.pooled, 0U);
}

TEST(steady_state, a_job_on_its_own_buffer_costs_one_event_and_no_wait) {
  spied_runtime rt({.max_streams = 2});
  const auto data = rt->make_buffer<word>(8);
  rt->with(writes(data)).launch(nothing);
  const std::size_t records = rt.calls(operation::record);
  for (int i = 0; i != 100; ++i) rt->with(writes(data)).launch([](stream s, words to) { add(s, to, 1); });
  EXPECT_EQ(rt.calls(operation::record) - records, 100U);
  EXPECT_TRUE(all_equal(data, 100));
  EXPECT_EQ(rt.calls(operation::wait), 0U);
  EXPECT_EQ(rt.calls(operation::copy), 1U);
}

TEST(steady_state, a_stream_waits_for_another_only_once) {
  spied_runtime rt({.max_streams = 5});
  const auto older = rt->make_buffer<word>(8, {.placement = placement::mapped});
  const auto newer = rt->make_buffer<word>(8, {.placement = placement::mapped});
  const gate pause;
  rt->with(writes(older)).launch(pause.body());
  rt->with(writes(newer)).launch(nothing);
  std::jthread([&] {
    rt->with(reads(newer), reads(older)).launch(nothing);
    for (int i = 0; i != 10; ++i) rt->with(reads(older)).launch(nothing);
  }).join();
  EXPECT_EQ(rt.calls(operation::wait), 1U);
  EXPECT_EQ(rt->stats().event_waits, 1U);
}

TEST(steady_state, one_query_retires_many_jobs) {
  spied_runtime rt({.max_streams = 2});
  const gate poller;
  const auto caller = std::this_thread::get_id();
  rt.before_calls([&poller, caller](operation call) {
    if (call == operation::query && std::this_thread::get_id() != caller) poller.hold_this_thread();
  });
  const job first = rt->with().launch(nothing);
  ASSERT_TRUE(poller.reached());
  const gate last;
  job newest;
  for (int i = 0; i != 200; ++i) newest = rt->with().launch(nothing);
  rt->with().launch(last.body());
  ASSERT_TRUE(last.reached());

  const std::size_t queries = rt.calls(operation::query);
  EXPECT_TRUE(newest.done());
  EXPECT_TRUE(first.done());
  EXPECT_EQ(rt.calls(operation::query) - queries, 1U);
  EXPECT_EQ(rt->stats().jobs_succeeded, 201U);
  rt.before_calls({});
}

/// The calling thread's stream at its limit, with the first `finished` jobs over and none of them retired.
class full_stream {
 public:
  explicit full_stream(std::size_t finished) {
    rt.before_calls([this, caller = std::this_thread::get_id()](operation call) {
      if (call == operation::query && std::this_thread::get_id() != caller) poller_.hold_this_thread();
    });
    rt->with().launch(nothing);
    EXPECT_TRUE(poller_.reached());
    for (std::size_t i = 1; i != limit; ++i) {
      rt->with().launch([&](stream s) {
        if (i == finished) running_.hold(s);
      });
    }
    EXPECT_TRUE(running_.reached());
  }
  full_stream(const full_stream&) = delete;
  full_stream& operator=(const full_stream&) = delete;
  ~full_stream() { rt.before_calls({}); }

  static constexpr std::size_t limit = 64;
  spied_runtime rt{{.max_streams = 2, .max_jobs_per_stream = limit}};

 private:
  gate poller_;
  gate running_;
};

TEST(steady_state, one_query_makes_room_on_a_stream_whose_device_keeps_up) {
  full_stream full(full_stream::limit - 3);
  const std::size_t queries = full.rt.calls(operation::query);
  EXPECT_TRUE(full.rt->with().try_launch(nothing));
  EXPECT_EQ(full.rt.calls(operation::query) - queries, 1U);
}

TEST(steady_state, one_finished_job_makes_room_for_exactly_one) {
  full_stream full(1);
  EXPECT_TRUE(full.rt->with().try_launch(nothing));
  EXPECT_EQ(full.rt->with().try_launch(nothing).error(), errc::overloaded);
}

TEST(steady_state, an_idle_runtime_rests_and_yet_retires_the_next_job_with_nobody_waiting) {
  spied_runtime rt({.max_streams = 2});
  for (std::uint64_t round = 1; round != 3; ++round) {
    ASSERT_TRUE(eventually([&] { return rt.at_rest(); }));
    rt->with().launch(nothing);
    ASSERT_TRUE(eventually([&] { return rt->stats().jobs_succeeded == round; }));
  }
}

TEST(steady_state, a_refused_launch_leaves_an_idle_runtime_at_rest) {
  spied_runtime rt({.max_streams = 2});
  const auto data = rt->make_buffer<word>(4, {.placement = placement::mapped});
  rt->with(writes(data)).launch(nothing).wait();
  const auto lease = data.host_write();
  ASSERT_TRUE(eventually([&] { return rt.at_rest(); }));
  const std::size_t before = rt.wake_ups();
  for (int i = 0; i != 100; ++i) EXPECT_EQ(rt->with(writes(data)).try_launch(nothing).error(), errc::busy);
  EXPECT_EQ(rt.wake_ups(), before);
}

TEST(steady_state, a_blocked_body_holds_up_no_other_buffer) {
  test_runtime rt({.max_streams = 5});
  const auto shared = rt.make_buffer<word>(256);
  const gate launched;
  const gate submitted;
  const std::jthread stuck(
      [&] { rt.with(reads(shared)).launch([&](stream, const_words) { launched.hold_this_thread(); }); });
  const job queued = rt.with(reads(shared)).submit([&](stream, const_words) { submitted.hold_this_thread(); });
  ASSERT_TRUE(launched.reached() && submitted.reached());
  serve_requests(rt, shared, 10);
  launched.open();
  submitted.open();
  queued.wait();
}

TEST(failed_event, memory_is_not_reused_while_its_copy_may_run) {
  spied_runtime rt({.max_streams = 5});
  const auto seen = rt->make_buffer<word>(1024, {.placement = placement::mapped});
  const gate pause;
  const std::jthread uploader([&] {
    auto staging = rt->make_buffer<word>(1024);
    assign(staging, 1);
    rt->with().launch(pause.body());
    rt.fail_next(operation::record);
    rt->with(reads(std::exchange(staging, {})), overwrites(seen))
        .launch([](stream s, const_words from, words to) { copy(s, to, from); });
  });
  ASSERT_TRUE(eventually([&] { return rt.calls(operation::drain) == 1; }));
  assign(rt->make_buffer<word>(1024), 2);
  pause.open();
  EXPECT_TRUE(all_equal(seen, 1));
  EXPECT_TRUE(rt->health());
}

}  // namespace
}  // namespace tasuki::testing::steady_state_test
