// Cancellation by handle and by stop token.

#include <algorithm>
#include <future>
#include <latch>
#include <memory>
#include <stop_token>

#include "support/support.hpp"

namespace tasuki::testing::cancel_test {
namespace {

constexpr options small{.max_streams = 4, .max_jobs_per_stream = 8};
constexpr auto never = [](auto&&...) { ADD_FAILURE() << "a cancelled body ran"; };

TEST(cancel, ends_a_queued_job_at_once_and_only_once) {
  std::atomic<int> told{0};
  test_runtime rt(small);
  const auto data = rt.make_buffer<word>(8);
  auto held = data.host_write();
  for (const job& each : {rt.with(reads(data)).submit(never), rt.with(reads(data)).on_host(never)}) {
    each.then([&](std::error_code code) { told += code == errc::cancelled ? 1 : 100; });
    EXPECT_TRUE(each.cancel());
    EXPECT_EQ(each.status(), errc::cancelled);
    EXPECT_FALSE(each.cancel());
    EXPECT_EQ(code_of([&] { each.wait(); }), errc::cancelled);
    EXPECT_EQ(code_of([&] { return each.wait_for(1h); }), errc::cancelled);
  }
  held.release();
  rt.shutdown();
  EXPECT_EQ(told, 2);
}

TEST(cancel, frees_the_callable_the_buffers_and_the_room) {
  test_runtime rt({.max_pending_jobs = 1, .max_streams = 4, .max_jobs_per_stream = 8});
  const token guard = rt.make_token();
  const auto held = rt.with(writes(guard)).lease();
  const auto owned = std::make_shared<int>();
  const job unwanted = rt.with(writes(guard), writes(rt.make_buffer<word>(8, {.placement = placement::device})))
                           .submit([owned](stream, words) {});
  EXPECT_EQ(rt.stats().buffers, 2);
  ASSERT_TRUE(unwanted.cancel());
  EXPECT_TRUE(rt.with().try_submit(nothing));
  EXPECT_TRUE(eventually([&] { return owned.use_count() == 1; }));
  EXPECT_EQ(rt.stats().buffers, 1);
  EXPECT_EQ(rt.stats().device.used, 0);
}

TEST(cancel, is_too_late_once_the_body_has_been_entered) {
  test_runtime rt(small);
  for (const bool host : {false, true}) {
    std::stop_source source;
    const gate inside;
    const auto request = rt.with().stop_token(source.get_token());
    const auto body = [&](auto...) { inside.hold_this_thread(); };
    const job running = host ? request.on_host(body) : request.submit(body);
    ASSERT_TRUE(inside.reached());
    EXPECT_FALSE(running.cancel());
    source.request_stop();
    EXPECT_EQ(running.status(), errc::pending);
    inside.open();
    EXPECT_NO_THROW(running.wait());
    EXPECT_FALSE(running.cancel());
    EXPECT_EQ(running.status(), std::error_code());
  }
}

TEST(cancel, work_on_the_device_runs_on_and_keeps_its_memory) {
  test_runtime rt(small);
  const auto out = rt.make_buffer<word>(1024, {.placement = placement::mapped});
  auto in = rt.make_buffer<word>(1024, {.placement = placement::mapped});
  assign(in, 6);
  const gate kernel;
  const job running = rt.with(reads(in), overwrites(out)).submit([&](stream s, const_words from, words to) {
    kernel.hold(s);
    copy(s, to, from);
  });
  ASSERT_TRUE(kernel.reached());
  EXPECT_FALSE(running.cancel());
  in = {};
  EXPECT_EQ(rt.stats().pinned.used, 2 * out.size_bytes());
  assign(rt.make_buffer<word>(1024, {.placement = placement::mapped}), 7);
  kernel.open();
  EXPECT_NO_THROW(running.wait());
  EXPECT_TRUE(all_equal(out, 6));
  EXPECT_TRUE(eventually([&] { return rt.stats().pinned.used == out.size_bytes(); }));
}

TEST(cancel, when_ready_keeps_a_job_within_reach_behind_device_work) {
  test_runtime rt(small);
  const auto data = rt.make_buffer<word>(8);
  const gate kernel;
  const job slow = rt.with(writes(data)).launch(kernel.body());
  const job by_data = rt.with(reads(data)).when_ready().submit(never);
  const job by_after = rt.with().after(slow).when_ready().submit(never);
  const job eager = rt.with(reads(data)).submit(nothing);
  ASSERT_TRUE(eventually([&] { return rt.stats().jobs_in_flight == 2; }));
  EXPECT_FALSE(eager.cancel());
  EXPECT_TRUE(by_data.cancel());
  EXPECT_TRUE(by_after.cancel());
}

TEST(cancel, followers_of_a_queued_job_wait_on_the_host_and_share_its_fate) {
  for (const bool cancelled : {false, true}) {
    std::atomic<int> ran{0};
    test_runtime rt(small);
    const auto data = rt.make_buffer<word>(8);
    const auto body = [&](auto...) { ++ran; };
    auto held = data.host_write();
    const job first = rt.with(reads(data)).name("first").submit(body);
    const std::array followers{rt.with().after(first).submit(body), rt.with().after(first).on_host(body)};
    auto launched = std::async(std::launch::async, code_of, [&] { rt.with().after(first).launch(body); });
    EXPECT_TRUE(blocked_threads(rt, 1));
    EXPECT_EQ(rt.stats().jobs_queued, 3);
    EXPECT_EQ(rt.stats().jobs_in_flight, 0) << "the device must not wait for the host";

    EXPECT_TRUE(!cancelled || first.cancel());
    held.release();
    const errc expected = cancelled ? errc::dependency_failed : errc{};
    EXPECT_EQ(launched.get(), expected);
    for (const job& each : followers) EXPECT_EQ(code_of([&] { each.wait(); }), expected);
    EXPECT_EQ(ran, cancelled ? 0 : 4);
    EXPECT_TRUE(!cancelled || contains(text_of([&] { followers[0].wait(); }), "cancelled"));
  }
}

TEST(cancel, a_writer_that_leaves_lets_the_readers_behind_it_in) {
  test_runtime rt(small);
  const auto data = rt.make_buffer<word>(8);
  const auto held = data.host_read().detach();
  std::stop_source source;
  auto writer = std::async(std::launch::async, code_of,
                           [&] { return rt.with(writes(data)).stop_token(source.get_token()).lease(); });
  EXPECT_TRUE(blocked_threads(rt, 1));
  const job reader = rt.with(reads(data)).submit(nothing);
  EXPECT_FALSE(reader.wait_for(1ms));
  source.request_stop();
  EXPECT_EQ(writer.get(), errc::cancelled);
  EXPECT_NO_THROW(reader.wait());
}

TEST(cancel, one_stop_request_ends_every_kind_of_wait) {
  test_runtime rt(
      {.max_pending_jobs = 2, .max_streams = 4, .max_jobs_per_stream = 8, .max_device_bytes = 1 << 20});
  const auto leased = rt.make_buffer<word>(8);
  const auto on_device = rt.make_buffer<word>(8, {.placement = placement::mapped});
  const auto lazy = rt.make_buffer<std::byte>(512 << 10);
  const auto untouched = rt.make_buffer<word>(8, {.placement = placement::mapped});
  const auto held = leased.host_write().detach();
  const gate kernel;
  rt.with(writes(on_device), writes(rt.make_buffer<std::byte>(768 << 10))).launch(kernel.body());
  std::stop_source source;
  const auto with = [&](auto access) {
    return rt.with(std::move(access), reads(untouched)).stop_token(source.get_token());
  };
  const job bystander = rt.with(reads(leased)).submit(nothing);
  const job queued = with(reads(leased)).submit(never);

  const std::vector<std::function<void()>> waits{[&] { return with(writes(leased)).lease(); },
                                                 [&] { with(writes(leased)).launch(never); },
                                                 [&] { return with(reads(on_device)).lease(); },
                                                 [&] { with(reads(on_device)).after(bystander).launch(never); },
                                                 [&] { with(writes(lazy)).launch(never); },
                                                 [&] { with(reads(leased)).on_host(never).wait(); },
                                                 [&] { queued.wait(); }};
  std::vector<std::future<errc>> codes;
  codes.reserve(waits.size());
  for (const auto& each : waits) codes.push_back(std::async(std::launch::async, code_of, each));
  EXPECT_TRUE(blocked_threads(rt, waits.size()));
  source.request_stop();
  for (auto& each : codes) EXPECT_EQ(each.get(), errc::cancelled);
  EXPECT_EQ(bystander.status(), errc::pending);
  EXPECT_TRUE(rt.with(writes(untouched)).try_lease());
  EXPECT_TRUE(rt.with().try_submit(nothing)) << "a place in the queue was lost";
}

TEST(cancel, a_token_that_is_already_stopped_lets_nothing_run) {
  test_runtime rt(small);
  const auto data = rt.make_buffer<word>(8);
  std::stop_source source;
  source.request_stop();
  const auto stopped = rt.with(reads(data)).stop_token(source.get_token());
  EXPECT_EQ(code_of([&] { stopped.launch(never); }), errc::cancelled);
  EXPECT_EQ(code_of([&] { return stopped.lease(); }), errc::cancelled);
  EXPECT_EQ(code_of([&] { stopped.submit(never).wait(); }), errc::cancelled);
  EXPECT_EQ(code_of([&] { stopped.on_host(never).wait(); }), errc::cancelled);
  EXPECT_EQ(stopped.try_launch(never).error(), errc::cancelled);
  EXPECT_TRUE(contains(text_of([&] { stopped.launch(never); }), ": its stop token")) << "it has no cancel()";
}

TEST(cancel, a_stop_request_spares_a_lease_that_was_granted) {
  test_runtime rt(small);
  const auto data = rt.make_buffer<word>(8);
  std::stop_source source;
  auto lease = rt.with(writes(data)).stop_token(source.get_token()).lease();
  source.request_stop();
  EXPECT_EQ(rt.with(reads(data)).try_lease().error(), errc::busy);
  std::ranges::fill(lease, 2);
  lease.release();
  EXPECT_TRUE(all_equal(data, 2));
}

TEST(cancel, may_be_called_from_a_body_and_a_callback) {
  test_runtime rt(small);
  const auto data = rt.make_buffer<word>(8);
  const auto held = data.host_write().detach();
  std::stop_source source;
  const std::array victims{rt.with(reads(data)).submit(never), rt.with(reads(data)).submit(never),
                           rt.with(reads(data)).stop_token(source.get_token()).submit(never)};
  victims[0].then([second = victims[1]](std::error_code) { second.cancel(); });
  const auto body = [&](stream) {
    EXPECT_TRUE(victims[0].cancel());
    source.request_stop();
  };
  rt.with().stop_token(source.get_token()).submit(body).wait();
  for (const job& each : victims) EXPECT_EQ(code_of([&] { each.wait(); }), errc::cancelled);
}

TEST(cancel, in_a_race_with_the_start_it_tells_the_truth) {
  constexpr std::size_t count = 64;
  test_runtime rt(small);
  for (int round = 0; round != 20; ++round) {
    const auto total = rt.make_buffer<word>(1, {.placement = placement::mapped});
    auto held = total.host_write();
    std::array<std::stop_source, count> sources;
    std::vector<job> jobs;
    for (std::size_t i = 0; i != count; ++i) {
      const auto request = rt.with(writes(total)).droppable().stop_token(sources[i].get_token());
      jobs.push_back(i % 4 == 0 ? request.on_host([](std::span<word> to) { ++to[0]; })
                                : request.submit([](stream s, words to) { add(s, to, 1); }));
    }
    std::array<std::atomic<int>, count> claimed{};
    std::latch start(3);
    held.detach();
    on_threads(3, [&](std::size_t self) {
      start.arrive_and_wait();
      if (self == 0) held.release();
      for (std::size_t i = 0; i != count; ++i) {
        if (self == 0 && i % 2 == 0) sources[i].request_stop();
        if (self != 0 && i % 3 == 0 && jobs[i].cancel()) ++claimed[i];
        std::this_thread::yield();
      }
    });
    word succeeded = 0;
    for (std::size_t i = 0; i != count; ++i) {
      const errc code = code_of([&] { jobs[i].wait(); });
      succeeded += code == errc{} ? 1U : 0U;
      EXPECT_TRUE(code == errc{} || code == errc::cancelled);
      EXPECT_LE(claimed[i], code == errc::cancelled ? 1 : 0);
      EXPECT_TRUE(i % 2 == 0 || (claimed[i] == 1) == (code == errc::cancelled));
    }
    EXPECT_TRUE(all_equal(total, succeeded));
  }
}

}  // namespace
}  // namespace tasuki::testing::cancel_test
