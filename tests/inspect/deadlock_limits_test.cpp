// Cycles that pass through queue room, memory, workers and shutdown.

#include <future>
#include <memory>

#include "support/support.hpp"
#include "sync/parallel.hpp"

namespace tasuki::testing::deadlock_limits_test {
namespace {

using detail::parallel::workers;

constexpr options small{.max_streams = 4, .max_jobs_per_stream = 8};
constexpr options two_places{.max_pending_jobs = 2, .max_streams = 4, .max_jobs_per_stream = 8};
constexpr options one_mebibyte{.max_streams = 4, .max_jobs_per_stream = 8, .max_device_bytes = 1 << 20};
constexpr std::size_t most_of_it = (768 << 10) / sizeof(word);

TEST(deadlock, a_wait_for_room_is_refused_when_the_caller_blocks_every_pending_job) {
  test_runtime rt(two_places);
  const auto data = rt.make_buffer<word>(8, {.name = "data"});
  auto held = data.host_write();
  rt.with(reads(data)).submit(nothing);
  rt.with(reads(data)).on_host(nothing);
  const std::string text = text_of([&] { rt.with().submit(nothing); });
  for (const char* part : {"would deadlock", "room", "\"data\""}) EXPECT_TRUE(contains(text, part));
  EXPECT_EQ(code_of([&] { rt.with().on_host(nothing); }), errc::would_deadlock);

  held.release();
  EXPECT_TRUE(eventually([&] { return rt.stats().jobs_succeeded == 2; }));
  held = data.host_write();
  for (int i = 0; i != 2; ++i) EXPECT_TRUE(rt.with(reads(data)).try_submit(nothing)) << "a place was lost";
}

TEST(no_deadlock, one_pending_job_that_can_end_is_enough_for_room) {
  test_runtime rt(two_places);
  const auto data = rt.make_buffer<word>(8);
  const auto held = data.host_write();
  const gate kernel;
  rt.with(reads(data)).submit(nothing);
  rt.with().submit(kernel.body());
  const std::jthread opener([&] {
    EXPECT_TRUE(blocked_threads(rt, 1));
    kernel.open();
  });
  EXPECT_EQ(code_of([&] { rt.with().submit(nothing).wait(); }), errc{});
}

TEST(deadlock, a_sleeper_is_refused_when_the_last_room_goes_to_a_job_that_it_blocks) {
  test_runtime rt(two_places);
  const auto data = rt.make_buffer<word>(8);
  const auto held = data.host_write();
  const gate kernel;
  rt.with(reads(data)).submit(nothing);
  rt.with().submit(kernel.body());
  const std::jthread first_in_line([&] { rt.with(reads(data)).submit(nothing); });
  EXPECT_TRUE(blocked_threads(rt, 1));
  const std::jthread opener([&] {
    EXPECT_TRUE(blocked_threads(rt, 2));
    kernel.open();
  });
  EXPECT_EQ(code_of([&] { rt.with().submit(nothing); }), errc::would_deadlock);
}

TEST(deadlock, a_host_job_is_refused_the_room_that_it_fills_itself) {
  test_runtime rt({.max_pending_jobs = 1, .max_streams = 4, .max_jobs_per_stream = 8});
  errc code{};
  rt.with().on_host([&] { code = code_of([&] { rt.with().submit(nothing); }); }).wait();
  EXPECT_EQ(code, errc::would_deadlock);
}

TEST(deadlock, a_wait_for_memory_is_refused_when_the_caller_blocks_its_return) {
  test_runtime rt(one_mebibyte);
  const token guard = rt.make_token("guard");
  const auto lazy = rt.make_buffer<word>(most_of_it);
  const auto allocate = [&] { return rt.make_buffer<word>(most_of_it, {.placement = placement::device}); };
  auto held = rt.with(writes(guard)).lease();
  rt.with(writes(guard), writes(rt.make_buffer<word>(most_of_it, {"old", placement::device}))).submit(nothing);

  const std::string text = text_of(allocate);
  for (const char* part : {"would deadlock", "memory", "\"old\"", "\"guard\""}) {
    EXPECT_TRUE(contains(text, part));
  }
  EXPECT_EQ(code_of([&] { rt.with(writes(lazy)).launch(nothing); }), errc::would_deadlock);
  held.release();
  EXPECT_EQ(code_of(allocate), errc{});
}

TEST(deadlock, a_wait_for_staging_memory_is_refused_when_the_callers_lease_keeps_it) {
  test_runtime rt({.max_streams = 4, .max_jobs_per_stream = 8, .max_pinned_bytes = 1 << 20});
  const auto first = rt.make_buffer<word>(most_of_it, {.placement = placement::device});
  const auto second = rt.make_buffer<word>(most_of_it, {.placement = placement::device});
  auto held = first.host_write();
  EXPECT_EQ(code_of([&] { return second.host_write(); }), errc::would_deadlock);
  held.release();
  EXPECT_EQ(code_of([&] { return second.host_write(); }), errc{});
}

TEST(deadlock, a_queued_job_fails_when_the_memory_that_it_needs_waits_for_it) {
  test_runtime rt(one_mebibyte);
  const token guard = rt.make_token();
  const auto lazy = rt.make_buffer<word>(most_of_it);
  auto held = rt.with(writes(guard)).lease();
  const job needy = rt.with(writes(guard), writes(lazy)).submit(nothing);
  const job later =
      rt.with(writes(guard), writes(rt.make_buffer<word>(most_of_it, {.placement = placement::device})))
          .submit(nothing);
  held.release();
  EXPECT_EQ(code_of([&] { needy.wait(); }), errc::out_of_memory);
  EXPECT_NO_THROW(later.wait());
}

TEST(deadlock, a_host_job_is_refused_what_waits_for_it) {
  test_runtime rt(small);
  const auto data = rt.make_buffer<word>(8);
  std::promise<job> own_handle;
  job follower;
  const job host = rt.with(writes(data)).on_host([&](std::span<word>) {
    EXPECT_EQ(code_of([&] { return data.host_read(); }), errc::would_deadlock);
    EXPECT_EQ(code_of([&] { own_handle.get_future().get().wait(); }), errc::would_deadlock);
    follower = rt.with(reads(data)).submit(nothing);
    EXPECT_EQ(code_of([&] { follower.wait(); }), errc::would_deadlock);
  });
  own_handle.set_value(host);
  host.wait();
  EXPECT_NO_THROW(follower.wait());
}

TEST(deadlock, one_side_of_a_cycle_between_a_thread_and_a_host_job_is_refused) {
  test_runtime rt(small);
  const auto data = rt.make_buffer<word>(8);
  for (int round = 0; round != 20; ++round) {
    auto held = data.host_write();
    errc inside{};
    const job host = rt.with().on_host([&] { inside = code_of([&] { return data.host_read(); }); });
    if (round % 2 == 0) {
      EXPECT_TRUE(blocked_threads(rt, 1));
    }
    const errc outside = code_of([&] { host.wait(); });
    held.release();
    host.wait();
    EXPECT_EQ(std::max(inside, outside), errc::would_deadlock);
    EXPECT_EQ(std::min(inside, outside), errc{});
  }
}

TEST(deadlock, a_callback_is_refused_what_its_own_lease_blocks) {
  test_runtime rt(small);
  const auto data = rt.make_buffer<word>(8);
  errc code{};
  rt.with().launch(nothing).then([&](std::error_code) {
    const auto held = data.host_read();
    code = code_of([&] { return data.host_write(); });
  });
  ASSERT_TRUE(eventually([&] { return rt.stats().deadlocks_refused == 1; }));
  rt.shutdown();
  EXPECT_EQ(code, errc::would_deadlock);
}

TEST(deadlock, the_last_worker_is_refused_a_wait_for_a_job_that_needs_a_worker) {
  test_runtime rt(small);
  std::atomic<std::size_t> started{0};
  std::atomic<std::size_t> refused{0};
  std::atomic<std::size_t> served{0};
  job needs_worker;
  const gate go;
  const job ended = rt.with().launch(nothing);
  for (std::size_t i = 0; i != workers(); ++i) {
    ended.then([&](std::error_code) {
      ++started;
      go.hold_this_thread();
      const std::optional<error> thrown = error_from([&] { needs_worker.wait(); });
      EXPECT_TRUE(!thrown || contains(thrown->what(), "a worker"));
      ++(thrown ? refused : served);
    });
  }
  EXPECT_TRUE(eventually([&] { return started == workers(); }));
  needs_worker = rt.with().on_host(nothing);
  go.open();
  rt.shutdown();
  EXPECT_EQ(refused, 1);
  EXPECT_EQ(served, workers() - 1);
  EXPECT_EQ(needs_worker.status(), std::error_code());
}

/// Has `count` workers wait for a buffer that this thread holds, and then waits for one more worker.
std::uint64_t refusals_with_workers_blocked(std::size_t count) {
  test_runtime rt(small);
  const auto data = rt.make_buffer<word>(8);
  auto held = data.host_write();
  for (std::size_t i = 0; i != count; ++i) rt.with().on_host([data] { return data.host_read(); });
  EXPECT_TRUE(blocked_threads(rt, count));
  const job last = rt.with().on_host(nothing);
  code_of([&] { last.wait(); });
  held.release();
  EXPECT_NO_THROW(last.wait());
  return rt.stats().deadlocks_refused;
}

TEST(deadlock, a_wait_for_a_worker_is_refused_only_when_the_caller_blocks_them_all) {
  EXPECT_EQ(refusals_with_workers_blocked(workers() - 1), 0);
  EXPECT_EQ(refusals_with_workers_blocked(workers()), 1);
}

TEST(no_deadlock, every_worker_may_wait_for_device_work) {
  test_runtime rt(small);
  const auto data = rt.make_buffer<word>(5000);
  auto held = data.host_write();
  const job filled = rt.with(overwrites(data)).submit([](stream s, words to) { fill(s, to, 4); });
  std::vector<job> readers;
  for (std::size_t i = 0; i != workers(); ++i) {
    readers.push_back(rt.with().on_host([&] {
      filled.wait();
      EXPECT_TRUE(all_equal(data, 4));
    }));
  }
  EXPECT_TRUE(blocked_threads(rt, workers()));
  held.release();
  for (const job& each : readers) EXPECT_NO_THROW(each.wait());
}

TEST(deadlock, shutdown_behind_ones_own_lease_is_refused) {
  test_runtime rt(small);
  const auto data = rt.make_buffer<word>(8, {.name = "data"});
  auto held = data.host_write();
  const job behind = rt.with(reads(data)).name("behind").submit(nothing);
  const std::string text = text_of([&] { rt.shutdown(); });
  for (const char* part : {"would deadlock", "shutdown", "\"behind\"", "\"data\""}) {
    EXPECT_TRUE(contains(text, part));
  }
  EXPECT_EQ(behind.status(), errc::pending);
  held.release();
  rt.shutdown();
  EXPECT_EQ(behind.status(), std::error_code());
}

TEST(deadlock, a_refused_shutdown_leaves_the_runtime_open) {
  test_runtime rt(small);
  const auto data = rt.make_buffer<word>(8);
  const auto held = data.host_write();
  rt.with(reads(data)).submit(nothing);
  EXPECT_EQ(code_of([&] { rt.shutdown(); }), errc::would_deadlock);
  EXPECT_EQ(code_of([&] { rt.with().submit(nothing).wait(); }), errc{});
}

TEST(deadlock, shutdown_is_refused_behind_a_call_or_a_callback_that_ones_lease_blocks) {
  for (const bool in_callback : {false, true}) {
    test_runtime rt(small);
    const auto data = rt.make_buffer<word>(8);
    auto held = data.host_write();
    const auto read = [data](auto...) { code_of([&] { return data.host_read(); }); };
    const std::jthread reader([&] { in_callback ? rt.with().launch(nothing).then(read) : read(); });
    EXPECT_TRUE(blocked_threads(rt, 1));
    code_of([&] { rt.shutdown(); });
    EXPECT_EQ(rt.stats().deadlocks_refused, 1);
    held.release();
  }
}

TEST(no_deadlock, shutdown_does_not_wait_for_a_lease_that_blocks_nothing) {
  test_runtime rt(small);
  const auto data = rt.make_buffer<word>(8);
  const auto held = data.host_read();
  const gate kernel;
  rt.with(reads(data)).submit(kernel.body());
  const std::jthread opener([&] {
    EXPECT_TRUE(blocked_threads(rt, 1));
    kernel.open();
  });
  EXPECT_NO_THROW(rt.shutdown());
}

}  // namespace
}  // namespace tasuki::testing::deadlock_limits_test
