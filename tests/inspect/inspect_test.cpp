// stats, dump and profiler ranges.

#include <pthread.h>

#include <algorithm>
#include <sstream>
#include <stdexcept>

#include "support/spy.hpp"
#include "support/support.hpp"
#include "sync/system.hpp"

namespace tasuki::testing::inspect_test {
namespace {

using std::chrono::steady_clock;
using namespace std::string_literals;

constexpr options small{.max_streams = 4, .max_jobs_per_stream = 8};

/// The first line of `text` that holds `part`, or nothing.
std::string line_with(const std::string& text, const std::string& part) {
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    if (contains(line, part)) return line;
  }
  return "";
}

TEST(stats, count_each_outcome_once) {
  test_runtime rt(small);
  const auto data = rt.make_buffer<word>(8);
  auto held = data.host_write();
  const auto request = rt.with(reads(data));
  for (int i = 0; i != 2; ++i) request.submit(nothing).cancel();
  for (int i = 0; i != 3; ++i) rt.with(reads(data)).timeout(0s).on_host(nothing);
  for (int i = 0; i != 4; ++i) request.submit([](stream, const_words) { throw std::domain_error("no"); });
  EXPECT_EQ(code_of([&] { request.launch(nothing); }), errc::would_deadlock);
  EXPECT_EQ(request.try_launch(nothing).error(), errc::busy);
  held.release();
  for (int i = 0; i != 3; ++i) request.launch(nothing);
  request.submit(nothing);
  request.on_host(nothing);
  for (int i = 0; i != 5; ++i) request.lease().release();
  rt.shutdown();

  const statistics now = rt.stats();
  EXPECT_EQ(now.deadlocks_refused, 1);
  EXPECT_EQ(now.jobs_cancelled, 2);
  EXPECT_EQ(now.jobs_timed_out, 3);
  EXPECT_EQ(now.jobs_failed, 4);
  EXPECT_EQ(now.jobs_succeeded, 5);
  EXPECT_EQ(now.leases, 6);
}

TEST(stats, show_the_present_load_and_the_oldest_job) {
  test_runtime rt(small);
  const auto data = rt.make_buffer<word>(8);
  const token guard = rt.make_token();
  EXPECT_EQ(rt.stats().oldest_job, 0ns);
  const gate kernel;
  const auto before = detail::coarse_now();  // ages are read from this clock
  const job oldest = rt.with(writes(data)).launch(kernel.body());
  EXPECT_FALSE(oldest.wait_for(20ms));
  rt.with(writes(data)).launch(nothing);
  for (int i = 0; i != 3; ++i) rt.with(reads(data)).on_host(nothing);

  statistics now = rt.stats();
  EXPECT_EQ(now.jobs_in_flight, 2);
  EXPECT_EQ(now.jobs_queued, 3);
  EXPECT_EQ(now.buffers, 2);
  EXPECT_GE(now.oldest_job, 20ms);
  EXPECT_LE(now.oldest_job, steady_clock::now() - before);
  EXPECT_EQ(now.host_waits, 1);
  EXPECT_GT(now.time_blocked, 0ns);
  EXPECT_LE(now.time_blocked, now.oldest_job);

  kernel.open();
  rt.shutdown();
  now = rt.stats();
  EXPECT_EQ(now.jobs_in_flight + now.jobs_queued + now.threads_blocked, 0);
  EXPECT_EQ(now.oldest_job, 0ns);
}

TEST(stats, add_up_the_time_that_threads_were_blocked) {
  test_runtime rt(small);
  const auto data = rt.make_buffer<word>(8);
  auto held = data.host_write();
  const job queued = rt.with(reads(data)).submit(nothing);
  EXPECT_EQ(rt.stats().host_waits, 0);
  std::jthread readers([&] { on_threads(3, [&](std::size_t) { contents(data); }); });
  EXPECT_TRUE(blocked_threads(rt, 3));
  EXPECT_TRUE(eventually([&, age = rt.stats().oldest_job] { return rt.stats().oldest_job > age + 10ms; }));
  held.release();
  readers.join();
  EXPECT_GE(rt.stats().host_waits, 3);
  EXPECT_GE(rt.stats().time_blocked, 30ms);
}

TEST(stats, count_copies_and_event_waits) {
  test_runtime rt(small);
  const auto data = rt.make_buffer<word>(1024);
  assign(data, 1);
  const gate kernel;
  rt.with(writes(data)).launch(kernel.body());
  rt.with(writes(data)).launch(nothing);
  EXPECT_EQ(rt.stats().event_waits, 0);
  std::jthread([&] { rt.with(writes(data)).launch(nothing); }).join();
  EXPECT_EQ(rt.stats().event_waits, 1);
  kernel.open();
  for (int i = 0; i != 2; ++i) EXPECT_TRUE(all_equal(data.slice(0, 256), 1));

  const statistics now = rt.stats();
  EXPECT_EQ(now.uploads, 1);
  EXPECT_EQ(now.bytes_uploaded, 4096);
  EXPECT_EQ(now.downloads, 1);
  EXPECT_EQ(now.bytes_downloaded, 1024);
}

TEST(stats, follow_the_pools) {
  test_runtime rt(
      {.max_streams = 4, .max_jobs_per_stream = 8, .max_device_bytes = 8 << 20, .max_pinned_bytes = 4 << 20});
  auto device = rt.make_buffer<std::byte>(3 << 20, {.placement = placement::device});
  auto pinned = rt.make_buffer<std::byte>(2 << 20, {.placement = placement::mapped});
  const auto figures = [](const memory_statistics& of) {
    return std::array{of.used >> 20, of.peak >> 20, of.pooled >> 20, of.limit >> 20};
  };
  using mebibytes = std::array<std::size_t, 4>;
  EXPECT_EQ(figures(rt.stats().device), (mebibytes{3, 3, 4, 8}));
  EXPECT_EQ(figures(rt.stats().pinned), (mebibytes{2, 2, 2, 4}));
  device = pinned = {};
  EXPECT_EQ(figures(rt.stats().device), (mebibytes{0, 3, 4, 8}));
  EXPECT_EQ(rt.trim(), 6 << 20);
  EXPECT_EQ(figures(rt.stats().device), (mebibytes{0, 3, 0, 8}));
  EXPECT_EQ(figures(rt.stats().pinned), (mebibytes{0, 2, 0, 4}));
}

TEST(dump, says_who_holds_and_who_awaits_each_buffer) {
  test_runtime rt(small);
  const auto frame = rt.make_buffer<word>(8, {.name = "frame"});
  const auto weights = rt.make_buffer<word>(8, {.name = "weights"});
  const auto broken = rt.make_buffer<word>(8, {.name = "broken"});
  const auto idle = rt.make_buffer<word>(8, {.name = "idle"});
  code_of([&] { rt.with(writes(broken)).on_host([](auto) { throw std::domain_error("bad input"); }).wait(); });
  const gate kernel;
  rt.with(writes(weights)).name("train").launch(kernel.body());
  const int line = __LINE__ + 1;
  auto held = frame.host_write();
  rt.with(reads(frame)).name("detect").submit(nothing);
  const std::jthread viewer([&] {
    pthread_setname_np(pthread_self(), "viewer");
    contents(frame);
  });
  EXPECT_TRUE(blocked_threads(rt, 1));

  const std::string text = rt.dump();
  held.release();
  SCOPED_TRACE(text);
  EXPECT_TRUE(contains(line_with(text, "  held by a write lease"), "inspect_test.cpp:" + std::to_string(line)));
  EXPECT_TRUE(contains(line_with(text, "awaited by job"), "\"detect\""));
  EXPECT_TRUE(contains(line_with(text, "awaited by a read lease"), "\"viewer\""));
  EXPECT_TRUE(contains(line_with(text, "\"viewer\" is blocked"), "\"frame\""));
  EXPECT_TRUE(contains(line_with(text, "being written by"), "\"train\""));
  EXPECT_TRUE(contains(line_with(text, "marked by a failure"), "bad input"));
  EXPECT_TRUE(contains(text, "\"weights\""));
  EXPECT_FALSE(contains(text, "\"idle\""));
}

TEST(dump, stays_short_however_much_is_queued) {
  test_runtime rt(small);
  const auto data = rt.make_buffer<word>(8);
  const auto held = data.host_write();
  for (int i = 0; i != 2000; ++i) rt.with(reads(data)).submit(nothing);
  const std::string text = rt.dump();
  EXPECT_TRUE(contains(text, "2000 jobs queued"));
  EXPECT_LT(std::ranges::count(text, '\n'), 100);
}

TEST(dump, says_when_it_leaves_out_jobs_of_a_stream) {
  test_runtime rt({.max_streams = 2, .max_jobs_per_stream = 16});
  const gate kernel;
  for (int i = 0; i != 8; ++i) rt.with().launch(kernel.body());
  EXPECT_FALSE(contains(rt.dump(), "and more"));
  rt.with().launch(nothing);
  EXPECT_TRUE(contains(rt.dump(), " old\n  and more\n"));
}

TEST(dump, stats_and_health_answer_while_any_driver_call_is_stuck) {
  using enum operation;
  for (const operation stuck : {allocate, fill, copy, run, record, query, wait}) {
    SCOPED_TRACE(static_cast<int>(stuck));
    spied_runtime rt(small);
    const gate driver;
    const gate kernel;
    const auto data = rt->make_buffer<word>(64, {.name = "data"});
    const auto fresh = rt->make_buffer<word>(64);
    assign(data, 1);
    rt.before_calls([&, inspector = std::this_thread::get_id()](operation call) {
      EXPECT_NE(std::this_thread::get_id(), inspector) << "inspection made a driver call";
      if (call == stuck) driver.hold_this_thread();
    });
    std::jthread client([&] {
      rt->with(writes(data), reads(fresh)).launch(kernel.body());
      rt->with(writes(data)).submit(nothing).wait();
    });
    EXPECT_TRUE(driver.reached());
    EXPECT_EQ(rt->stats().buffers, 2);
    EXPECT_TRUE(rt->health());
    const std::string text = rt->dump();
    EXPECT_TRUE(contains(text, stuck == allocate ? "2 buffers" : "\"data\""));
    driver.open();
    kernel.open();
    client.join();
    rt->shutdown();
    rt.before_calls(nullptr);
  }
}

TEST(dump, may_be_called_at_any_moment_of_a_busy_runtime) {
  test_runtime rt({.max_pending_jobs = 8, .max_streams = 2, .max_jobs_per_stream = 2, .spin = 0us});
  const auto total = rt.make_buffer<word>(8);
  const auto increment = [](stream s, words to) { add(s, to, 1); };
  std::jthread inspector([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) EXPECT_TRUE(contains(rt.dump(), "tasuki runtime"));
  });
  on_threads(4, [&](std::size_t self) {
    for (int round = 0; round != 50; ++round) {
      const auto own = rt.make_buffer<word>(8, {.placement = static_cast<placement>(self % 3)});
      const job first = rt.with(writes(total)).name("first").timeout(1h).submit(increment);
      rt.with(writes(own)).after(first).launch(increment);
      rt.with(reads(total), reads(own)).on_host(nothing).cancel();
      EXPECT_TRUE(all_equal(own, 1));
    }
  });
  EXPECT_TRUE(all_equal(total, 200));
}

TEST(ranges, are_begun_for_named_jobs_only) {
  spied_runtime rt(small);
  rt->with().launch(nothing);
  rt->with().name("launched").launch(nothing);
  rt->with().name("submitted").submit(nothing).wait();
  rt->with().submit(nothing).wait();
  rt->with().name("on the host").on_host(nothing).wait();
  EXPECT_EQ(rt.ranges(), (std::vector<std::string>{"launched", "submitted", "on the host"}));
}

TEST(names, stay_text_in_errors_dumps_and_ranges) {
  const std::string hostile = "a\"b\\c\nFORGED\r\x1b[2J\0\xff\xc2\x9b%s%n \xe8\xa5\xb7 end"s;
  const auto expect_text = [](const std::string& text) {
    SCOPED_TRACE(text);
    EXPECT_TRUE(contains(text, R"(a\"b\\c)"));
    EXPECT_TRUE(contains(text, "%s%n \xe8\xa5\xb7 end")) << "good text must survive, to its end";
    for (const std::string& raw : {"\nFORGED"s, "\r"s, "\x1b"s, "\0"s, "\xff"s, "\xc2\x9b"s}) {
      EXPECT_FALSE(contains(text, raw));
    }
  };
  spied_runtime rt(small);
  const auto data = rt->make_buffer<word>(8, {.name = hostile});
  EXPECT_EQ(data.name(), hostile);
  std::jthread([&] {
    pthread_setname_np(pthread_self(), "\nFORGED\x1b");
    const auto held = data.host_write();
    const job queued = rt->with(reads(data)).name(hostile).submit(nothing);
    expect_text(text_of([&] { queued.wait(); }));
    expect_text(text_of([&] { rt->with(reads(data)).name(hostile).timeout(1ms).on_host(nothing).wait(); }));
    expect_text(rt->dump());
  }).join();
  const job failed = rt->with(writes(data)).submit([](auto...) { throw std::domain_error("\nFORGED\x1b"); });
  expect_text(text_of([&] { failed.wait(); }));
  expect_text(rt->dump());
  ASSERT_EQ(rt.ranges().size(), 1);
  expect_text(rt.ranges().front());
}

}  // namespace
}  // namespace tasuki::testing::inspect_test
