// shutdown, its timed form, the destructor, and handles that outlive the runtime.

#include <algorithm>
#include <future>
#include <memory>

#include "sched/task.hpp"
#include "support/spy.hpp"
#include "support/support.hpp"

namespace tasuki::testing::shutdown_test {
namespace {

constexpr options small{.max_streams = 4, .max_jobs_per_stream = 8};
constexpr auto never = [](auto&&...) { ADD_FAILURE() << "a body ran that should not have"; };

TEST(shutdown, refuses_new_calls_and_may_be_repeated) {
  test_runtime rt(small);
  const auto data = rt.make_buffer<word>(8);
  const auto request = rt.with(writes(data));
  rt.shutdown();
  EXPECT_EQ(code_of([&] { request.launch(never); }), errc::shut_down);
  EXPECT_EQ(code_of([&] { request.submit(never); }), errc::shut_down);
  EXPECT_EQ(code_of([&] { request.on_host(never); }), errc::shut_down);
  EXPECT_EQ(code_of([&] { return request.lease(); }), errc::shut_down);
  EXPECT_EQ(request.try_launch(never).error(), errc::shut_down);
  EXPECT_EQ(request.try_submit(never).error(), errc::shut_down);
  EXPECT_EQ(request.try_on_host(never).error(), errc::shut_down);
  EXPECT_EQ(request.try_lease().error(), errc::shut_down);
  EXPECT_EQ(code_of([&] { return rt.make_buffer<word>(8); }), errc::shut_down);
  EXPECT_EQ(code_of([&] { return rt.make_token(); }), errc::shut_down);
  rt.shutdown();
  EXPECT_TRUE(rt.shutdown_for(0s));
  EXPECT_TRUE(rt.health());
}

TEST(shutdown, waits_for_accepted_jobs_calls_and_callbacks) {
  std::atomic<int> returned{0};
  test_runtime rt(small);
  const auto data = rt.make_buffer<word>(8);
  const gate kernel;
  const gate callback;
  rt.with(writes(data)).launch(kernel.body());
  rt.with(writes(data)).on_host([](std::span<word> to) { std::ranges::fill(to, 1); });
  const job last = rt.with(writes(data)).submit([](stream s, words to) { add(s, to, 1); });
  last.then([&](std::error_code) { callback.hold_this_thread(); });
  const std::jthread reader([&] { EXPECT_TRUE(all_equal(data, 2)); });
  EXPECT_TRUE(blocked_threads(rt, 1));
  const auto shut = [&] {
    rt.shutdown();
    ++returned;
  };
  std::array closers{std::jthread(shut), std::jthread(shut)};
  EXPECT_TRUE(blocked_threads(rt, 3));
  EXPECT_EQ(rt.with().try_submit(never).error(), errc::shut_down);

  kernel.open();
  EXPECT_TRUE(callback.reached());
  EXPECT_TRUE(blocked_threads(rt, 2));
  EXPECT_EQ(returned, 0);
  callback.open();
  closers = {};
  EXPECT_EQ(returned, 2);
  EXPECT_EQ(last.status(), std::error_code());
}

TEST(shutdown, turns_away_those_who_wait_for_room) {
  test_runtime rt({.max_pending_jobs = 1, .max_streams = 4, .max_jobs_per_stream = 8});
  const gate kernel;
  rt.with().submit(kernel.body());
  const std::jthread waiter([&] {
    EXPECT_EQ(code_of([&] { rt.with().submit(never); }), errc::shut_down);
    kernel.open();
  });
  EXPECT_TRUE(blocked_threads(rt, 1));
  rt.shutdown();
}

TEST(shutdown, in_a_race_with_submitters_finishes_exactly_what_it_accepted) {
  for (int round = 0; round != 15; ++round) {
    std::atomic<int> accepted{0};
    std::atomic<int> ran{0};
    test_runtime rt({.max_pending_jobs = 8, .max_streams = 2, .max_jobs_per_stream = 4, .dispatchers = 2});
    const auto data = rt.make_buffer<word>(8);
    const auto request = rt.with(writes(data));
    const auto body = [&](auto&&...) { ++ran; };
    int ran_by_shutdown = 0;
    on_threads(6, [&](std::size_t self) {
      if (self == 5) {
        EXPECT_TRUE(eventually([&] { return accepted > 5 * round; }));
        rt.shutdown();
        ran_by_shutdown = ran;
        return;
      }
      const errc code = code_of([&] {
        for (;; accepted += self < 3 ? 1 : 0) {
          if (self == 0) request.launch(body);
          if (self == 1) request.submit(body);
          if (self == 2) request.on_host(body);
          if (self == 3) request.lease().release();
          if (self == 4) assign(rt.make_buffer<word>(8, {.placement = placement::device}), 1);
        }
      });
      EXPECT_EQ(code, errc::shut_down);
    });
    EXPECT_EQ(ran_by_shutdown, accepted);
    EXPECT_EQ(rt.stats().jobs_succeeded, accepted);
  }
}

TEST(shutdown, is_unsupported_in_a_body_a_host_job_and_a_callback) {
  std::promise<errc> from_callback;
  test_runtime rt(small);
  const auto attempt = [&](auto...) { EXPECT_EQ(code_of([&] { rt.shutdown(); }), errc::unsupported); };
  rt.with().launch(attempt);
  rt.with().submit(attempt).wait();
  const job host = rt.with().on_host(attempt);
  host.then([&](std::error_code) { from_callback.set_value(code_of([&] { rt.shutdown_for(1s); })); });
  EXPECT_EQ(from_callback.get_future().get(), errc::unsupported);
  EXPECT_NO_THROW(rt.with().submit(nothing).wait());
}

TEST(shutdown, with_a_time_limit_cancels_what_has_not_begun) {
  std::atomic<int> told{0};
  test_runtime rt(small);
  const auto leased = rt.make_buffer<word>(8);
  const auto data = rt.make_buffer<word>(8);
  const auto held = leased.host_write();
  const gate kernel;
  const job running = rt.with(writes(data)).launch(kernel.body());
  const std::array queued{rt.with(writes(leased)).submit(never), rt.with(writes(leased)).on_host(never),
                          rt.with(writes(data)).when_ready().submit(never),
                          rt.with(reads(data)).on_host(never)};
  for (const job& each : queued)
    each.then([&](std::error_code code) { told += code == errc::cancelled ? 1 : 100; });
  auto blocked = std::async(std::launch::async, code_of, [&] { return data.host_read(); });
  EXPECT_TRUE(blocked_threads(rt, 1));

  EXPECT_FALSE(rt.shutdown_for(5ms));
  EXPECT_EQ(blocked.get(), errc::cancelled);
  for (const job& each : queued) EXPECT_EQ(code_of([&] { each.wait(); }), errc::cancelled);
  EXPECT_EQ(running.status(), errc::pending);
  kernel.open();
  rt.shutdown();
  EXPECT_EQ(running.status(), std::error_code());
  EXPECT_EQ(told, 4);
}

TEST(shutdown, with_time_to_spare_cancels_nothing) {
  test_runtime rt(small);
  const gate kernel;
  const job last = rt.with().after(rt.with().launch(kernel.body())).on_host(nothing);
  const std::jthread opener([&] {
    EXPECT_TRUE(blocked_threads(rt, 1));
    kernel.open();
  });
  EXPECT_TRUE(rt.shutdown_for(1h));
  EXPECT_EQ(last.status(), std::error_code());
}

TEST(destructor, finishes_the_jobs_that_can_run_and_fails_those_that_a_lease_blocks) {
  std::atomic<int> told{0};
  std::optional<test_runtime> rt(small);
  const auto leased = rt->make_buffer<word>(8);
  const auto data = rt->make_buffer<word>(8);
  const auto held = leased.host_write();
  const gate kernel;
  rt->with(writes(data)).launch(kernel.body());
  const job sound = rt->with(reads(data)).on_host(nothing);
  const job blocked = rt->with(reads(leased)).submit(never);
  const job follower = rt->with().after(blocked).on_host(never);
  for (const job& each : {sound, blocked, follower}) each.then([&](std::error_code) { ++told; });
  const std::jthread reader([&] {
    EXPECT_EQ(code_of([&] { return leased.host_read(); }), errc::shut_down);
    kernel.open();
  });
  EXPECT_TRUE(blocked_threads(*rt, 1));

  rt.reset();
  EXPECT_EQ(told, 3);
  EXPECT_EQ(sound.status(), std::error_code());
  EXPECT_EQ(blocked.status(), errc::shut_down);
  EXPECT_EQ(follower.status(), errc::shut_down);
}

TEST(destructor, does_not_hang_on_a_host_job_or_callback_that_waits_for_a_lease) {
  for (const bool in_callback : {false, true}) {
    errc code{};
    std::optional<test_runtime> rt(small);
    const auto data = rt->make_buffer<word>(8);
    const auto held = data.host_write();
    const auto read = [&](auto...) { code = code_of([&] { return data.host_read(); }); };
    const job host = rt->with().on_host([&] { in_callback ? nothing() : read(); });
    if (in_callback) host.then(read);
    EXPECT_TRUE(blocked_threads(*rt, 1));
    rt.reset();
    EXPECT_EQ(code, errc::shut_down);
  }
}

TEST(destructor, leaves_handles_and_held_leases_valid) {
  for (const placement where : {placement::mirrored, placement::device, placement::mapped}) {
    std::optional<test_runtime> rt(small);
    const auto data = rt->make_buffer<word>(5000, {"survivor", where});
    const token guard = rt->make_token("guard");
    const job filled =
        rt->with(overwrites(data), writes(guard)).submit([](stream s, words to) { fill(s, to, 3); });
    const job failed = rt->with().submit([](stream) { throw std::domain_error("bad input"); });
    auto lease = data.host_write();
    rt.reset();

    EXPECT_EQ(std::ranges::count(lease, 3), 5000);
    std::ranges::fill(lease, 4);
    lease.release();
    EXPECT_EQ(data.slice(1, 2).name(), "survivor");
    EXPECT_EQ(guard.name(), "guard");
    EXPECT_EQ(code_of([&] { return data.host_read(); }), errc::shut_down);
    EXPECT_NO_THROW(filled.wait());
    EXPECT_FALSE(filled.cancel());
    EXPECT_TRUE(contains(text_of([&] { failed.wait(); }), "bad input"));
    const auto told = std::make_shared<std::promise<std::error_code>>();
    auto code = told->get_future();
    failed.then([told](std::error_code status) { told->set_value(status); });
    EXPECT_EQ(code.get(), errc::job_failed);
    test_runtime next(small);
    EXPECT_NO_THROW(next.with().after(filled).submit(nothing).wait());
  }
}

/// Holds a worker at `pause` after its work has ended: what a host job throws goes with the job, which the
/// worker drops last.
bool hold_worker_after_its_job(runtime& rt, const gate& pause) {
  struct slow_to_go {
    const gate* pause;
    ~slow_to_go() { pause->hold_this_thread(); }
  };
  const gate handle_dropped;
  job failing = rt.with().on_host([&] {
    handle_dropped.hold_this_thread();
    throw slow_to_go{&pause};
  });
  detail::internals::of(failing)->state().set(
      detail::task::flag::error_read);  // or a report would keep it, and count as work
  failing = {};
  handle_dropped.open();
  return pause.reached();
}

TEST(destructor, leaves_no_driver_call_to_a_worker_that_is_slow_to_let_go) {
  const auto backend_alive = std::make_shared<int>();
  const gate letting_go;
  auto rt = std::make_unique<spied_runtime>(small);
  rt->before_calls([backend_alive](operation) {});
  ASSERT_TRUE(hold_worker_after_its_job(**rt, letting_go));
  const std::jthread closer([&] {
    rt.reset();
    EXPECT_EQ(backend_alive.use_count(), 1) << "the streams and pools outlived the destructor";
  });
  EXPECT_TRUE(eventually(other_threads_sleep));
  letting_go.open();
}

TEST(destructor, does_not_wait_for_a_callback_that_comes_after_it_has_drained) {
  const gate letting_go;
  const gate in_callback;
  auto rt = std::make_unique<test_runtime>(small);
  const job ended = rt->with().submit(nothing);
  ended.wait();
  detail::scheduler& inside = detail::internals::of(ended)->runtime();
  detail::drain_gate& work = inside.gate;
  ASSERT_TRUE(hold_worker_after_its_job(*rt, letting_go));
  const auto closer = std::async(std::launch::async, [&] { rt.reset(); });
  EXPECT_TRUE(eventually([&] {
    if (!work.extend()) return true;
    work.leave();
    return false;
  }));
  std::promise<void> left;
  const auto callback_left = left.get_future();
  ended.then([&, left = std::move(left)](std::error_code) mutable {
    in_callback.hold_this_thread();
    left.set_value();
  });
  letting_go.open();
  EXPECT_TRUE(in_callback.reached());
  EXPECT_TRUE(eventually([&] { return closer.wait_for(0s) == std::future_status::ready; }));
  // The closer may have looked between the worker's job and its callback, so take that step again now.
  const auto again = std::async(std::launch::async, [&] { inside.host_work.await_release(); });
  EXPECT_TRUE(eventually([&] { return again.wait_for(0s) == std::future_status::ready; }));
  in_callback.open();
  callback_left.wait();
}

TEST(destructor, in_a_body_a_host_job_or_a_callback_closes_in_the_background) {
  for (int where = 0; where != 3; ++where) {
    const auto backend_alive = std::make_shared<int>();
    {
      auto rt = std::make_unique<spied_runtime>(small);
      rt->before_calls([backend_alive](operation) {});
      const token chain = (*rt)->make_token();
      const auto request = (*rt)->with(writes(chain));
      const gate go;
      const auto destroy = [&](auto...) {
        go.hold_this_thread();
        rt.reset();
      };
      if (where == 0) request.submit(destroy);
      if (where == 1) request.on_host(destroy);
      std::promise<void> called;
      if (where == 2) {
        request.submit(nothing).then([&](std::error_code) {
          destroy();
          called.set_value();
        });
      }
      const job later = request.submit(nothing);
      go.open();
      EXPECT_NO_THROW(later.wait());
      if (where == 2) called.get_future().get();
      EXPECT_EQ(rt, nullptr);
    }
    EXPECT_TRUE(eventually([&] { return backend_alive.use_count() == 1; })) << "the runtime was never freed";
  }
}

}  // namespace
}  // namespace tasuki::testing::shutdown_test
