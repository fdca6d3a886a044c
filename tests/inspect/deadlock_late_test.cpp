// Waits whose fate is settled after everybody has fallen asleep.

#include <memory>

#include "support/support.hpp"
#include "sync/parallel.hpp"

namespace tasuki::testing::deadlock_late_test {
namespace {

using detail::parallel::workers;

constexpr std::size_t mebibyte = 1 << 20;

options with_pinned(std::size_t bytes) {
  return {.max_streams = 4, .max_jobs_per_stream = 8, .max_pinned_bytes = bytes};
}

TEST(deadlock, is_found_when_a_host_job_gets_its_memory_and_then_no_worker) {
  test_runtime rt(with_pinned(3 * mebibyte / 2));
  const auto data = rt.make_buffer<char>(16);
  auto held = data.host_write();
  const gate kernel;
  rt.with(writes(rt.make_buffer<char>(mebibyte, {.placement = placement::mapped}))).launch(kernel.body());
  std::atomic<std::size_t> refusals{0};
  for (std::size_t i = 0; i != workers(); ++i) {
    rt.with().on_host([&] {
      refusals += code_of([&] { static_cast<void>(data.host_read()); }) == errc::would_deadlock ? 1 : 0;
    });
  }
  ASSERT_TRUE(blocked_threads(rt, workers()));
  const job needy = rt.with(writes(rt.make_buffer<char>(mebibyte))).on_host(nothing);
  ASSERT_TRUE(eventually([&] { return contains(rt.dump(), "waited for memory"); }));
  const std::jthread opener([&] {
    EXPECT_TRUE(blocked_threads(rt, workers() + 1));
    kernel.open();
  });
  if (code_of([&] { needy.wait(); }) == errc::would_deadlock) ++refusals;
  held.release();
  rt.shutdown();
  EXPECT_EQ(refusals, 1U);
}

TEST(deadlock, through_a_destructor_refuses_the_host_job_on_the_other_runtime) {
  test_runtime outer(with_pinned(0));
  const auto data = outer.make_buffer<char>(16);
  const auto held = data.host_write();
  job inner_job;
  {
    test_runtime inner(with_pinned(0));
    inner_job = inner.with().on_host(
        [&] { EXPECT_EQ(code_of([&] { static_cast<void>(data.host_read()); }), errc::would_deadlock); });
    ASSERT_TRUE(blocked_threads(outer, 1));
  }
  EXPECT_FALSE(inner_job.status());
}

TEST(no_deadlock, a_host_job_that_must_fail_needs_no_worker) {
  test_runtime rt({.max_streams = 4, .max_jobs_per_stream = 8, .dispatchers = 1});
  const job failed = rt.with().on_host([] { throw std::runtime_error("first"); });
  EXPECT_EQ(code_of([&] { failed.wait(); }), errc::job_failed);
  const auto data = rt.make_buffer<char>(16);
  auto held = data.host_write();
  for (std::size_t i = 0; i != workers(); ++i) rt.with().on_host([&] { static_cast<void>(data.host_read()); });
  ASSERT_TRUE(blocked_threads(rt, workers()));
  const gate dispatcher;
  rt.with().submit([&](stream) { dispatcher.hold_this_thread(); });
  ASSERT_TRUE(dispatcher.reached());
  const std::jthread opener([&] {
    EXPECT_TRUE(blocked_threads(rt, workers() + 1));
    dispatcher.open();
  });
  EXPECT_EQ(code_of([&] { rt.with().after(failed).on_host(nothing).wait(); }), errc::dependency_failed);
  held.release();
  rt.shutdown();
}

TEST(busy_workers, do_not_let_callables_pile_up) {
  test_runtime rt({.max_pending_jobs = 4, .max_streams = 4, .max_jobs_per_stream = 8});
  const gate workers_held;
  std::atomic<std::size_t> occupied{0};
  for (std::size_t i = 0; i != workers(); ++i) {
    rt.with().launch(nothing).then([&](std::error_code) {
      ++occupied;
      workers_held.hold_this_thread();
    });
  }
  ASSERT_TRUE(eventually([&] { return occupied == workers(); }));
  const auto payload = std::make_shared<int>();
  for (int i = 0; i != 50; ++i) {
    const auto queued = rt.with().try_submit([payload](stream) {});
    EXPECT_TRUE(queued ? eventually([&] { return queued->done(); }) : queued.error() == errc::overloaded);
  }
  EXPECT_LE(payload.use_count(), 1 + 4 + 4 + 4)
      << "the backlog, those that were just joining it, and the queue";
  workers_held.open();
  rt.shutdown();
  EXPECT_EQ(payload.use_count(), 1);
}

TEST(deadlock, through_room_that_waits_for_a_worker_is_refused) {
  test_runtime rt({.max_pending_jobs = 1, .max_streams = 4, .max_jobs_per_stream = 8});
  const auto data = rt.make_buffer<char>(16);
  auto held = data.host_write();
  const job ended = rt.with().launch(nothing);
  for (std::size_t i = 0; i != workers(); ++i)
    ended.then([&](std::error_code) { static_cast<void>(data.host_read()); });
  ASSERT_TRUE(blocked_threads(rt, workers()));
  ended.then(nothing);
  rt.with().submit([payload = std::make_shared<int>()](stream) {});
  EXPECT_TRUE(contains(text_of([&] { rt.with().submit(nothing); }), "a worker"));
  held.release();
  rt.shutdown();
}

TEST(pthread_cancel, marks_a_write_lease_although_a_destructor_waits_on_the_way) {
  test_runtime rt(with_pinned(0));
  const auto written = rt.make_buffer<word>(4);
  const auto awaited = rt.make_buffer<word>(4);
  const auto held = awaited.host_write();
  std::thread victim([&] {
    const auto half_done = written.host_write();
    const std::shared_ptr<void> waits_when_destroyed(nullptr, [&](void*) {
      EXPECT_EQ(code_of([&] { static_cast<void>(rt.with(reads(awaited)).timeout(5ms).lease()); }),
                errc::timed_out);
    });
    static_cast<void>(awaited.host_read());
  });
  EXPECT_TRUE(blocked_threads(rt, 1));
  pthread_cancel(victim.native_handle());
  victim.join();
  EXPECT_EQ(code_of([&] { static_cast<void>(written.host_read()); }), errc::dependency_failed);
}

}  // namespace
}  // namespace tasuki::testing::deadlock_late_test
