#include <memory>
#include <numeric>
#include <set>

#include "support/support.hpp"

namespace tasuki::testing::verbs_test {
namespace {

class verbs : public ::testing::Test {
 protected:
  test_runtime rt_{{.max_streams = 10, .max_jobs_per_stream = 32}};
  buffer<word> a_ = rt_.make_buffer<word>(100);
  buffer<word> b_ = rt_.make_buffer<word>(100);
};

TEST_F(verbs, launch_runs_its_body_on_the_calling_thread_before_it_returns) {
  std::thread::id ran_on;
  const job made = rt_.with(overwrites(a_)).launch([&](stream s, words to) {
    ran_on = std::this_thread::get_id();
    fill(s, to, 7);
  });
  EXPECT_EQ(ran_on, std::this_thread::get_id());
  made.wait();
  EXPECT_TRUE(made.done());
  EXPECT_FALSE(made.status());
  EXPECT_TRUE(all_equal(a_, 7));
}

TEST_F(verbs, submit_and_on_host_return_at_once_and_run_elsewhere) {
  std::thread::id body_on;
  std::thread::id host_on;
  auto held = a_.host_write();
  held[0] = 5;
  const job first = rt_.with(writes(a_)).submit([&](stream s, words to) {
    body_on = std::this_thread::get_id();
    add(s, to, 1);
  });
  const job second =
      rt_.with(reads(a_), overwrites(b_)).on_host([&](std::span<const word> from, std::span<word> to) {
        host_on = std::this_thread::get_id();
        std::ranges::fill(to, from[0] * from[1] * 2);
      });
  EXPECT_EQ(first.status(), errc::pending);
  EXPECT_FALSE(second.done());
  held.release();
  second.wait();
  EXPECT_TRUE(all_equal(b_, 12));
  EXPECT_TRUE(first.done());
  EXPECT_NE(body_on, std::this_thread::get_id());
  EXPECT_NE(host_on, std::this_thread::get_id());
}

TEST_F(verbs, arguments_come_in_the_order_of_the_accesses_and_tokens_give_none) {
  const token guard = rt_.make_token();
  const auto doubles = rt_.make_buffer<double>(3);
  std::vector<std::size_t> sizes;
  rt_.with(reads(doubles), writes(guard), writes(b_.slice(0, 5)), reads(std::vector{guard}),
           reads(a_.slice(1, 7)))
      .launch([&](stream, device_span<const double> x, words y, const_words z) {
        sizes = {x.size(), y.size(), z.size()};
      });
  EXPECT_EQ(sizes, (std::vector<std::size_t>{3, 5, 7}));
}

TEST_F(verbs, a_range_may_be_empty_or_hundreds_long) {
  std::vector<buffer<word>> many;
  for (word i = 0; i != 300; ++i) {
    many.push_back(rt_.make_buffer<word>(4, {.placement = static_cast<placement>(i % 4)}));
    assign(many.back(), i);
  }
  const std::vector<buffer<word>> none;
  rt_.with(reads(none), writes(many))
      .submit([](stream s, std::span<const const_words> empty, std::span<const words> all) {
        for (const words each : all) add(s, each, static_cast<word>(empty.size() + all.size()));
      });
  const std::vector<host_lease<const word>> leases = rt_.with(reads(many)).lease();
  ASSERT_EQ(leases.size(), 300U);
  for (word i = 0; i != 300; ++i) EXPECT_EQ(leases[i][3], i + 300);
}

TEST_F(verbs, a_read_and_an_overwrite_of_one_buffer_make_a_write) {
  assign(a_, 4);
  {
    const auto reading = a_.host_read();
    EXPECT_EQ(rt_.with(reads(a_), overwrites(a_)).try_launch(nothing).error(), errc::busy);
  }
  rt_.with(reads(a_), overwrites(a_)).launch([](stream s, const_words from, words to) { mix(s, to, from, 0); });
  EXPECT_TRUE(all_equal(a_, 16));
}

TEST_F(verbs, a_token_orders_bodies_with_happens_before) {
  const token guard = rt_.make_token("counter");
  int count = 0;  // ThreadSanitizer sees any body or lease that is not ordered
  on_threads(6, [&](std::size_t thread) {
    for (int i = 0; i != 200; ++i) {
      auto call = rt_.with(writes(guard));
      if (thread % 4 == 0) call.launch([&](stream) { ++count; });
      if (thread % 4 == 1) call.submit([&](stream) { ++count; });
      if (thread % 4 == 2) call.on_host([&] { ++count; });
      if (thread % 4 == 3) {
        const host_lease<void> held = call.lease();
        ++count;
      }
    }
  });
  const auto held = rt_.with(reads(guard)).lease();
  EXPECT_EQ(count, 1200);
}

TEST_F(verbs, a_reader_does_not_pass_a_writer_that_waits) {
  auto first = a_.host_read();
  rt_.with(writes(a_)).submit([](stream s, words to) { add(s, to, 1); });
  EXPECT_EQ(rt_.with(reads(a_)).try_lease().error(), errc::busy);
  first.release();
  EXPECT_TRUE(all_equal(a_, 1));
}

TEST_F(verbs, try_forms_refuse_where_they_would_wait_and_leave_no_trace) {
  auto held = a_.host_write();
  bool ran = false;
  const result<job> launched = rt_.with(writes(b_), reads(a_)).try_launch([&](auto&&...) { ran = true; });
  EXPECT_FALSE(launched);
  EXPECT_EQ(launched.error(), errc::busy);
  EXPECT_EQ(code_of([&] { static_cast<void>(launched.value()); }), errc::busy);
  EXPECT_EQ(rt_.with(writes(b_), reads(a_)).try_lease().error(), errc::busy);
  EXPECT_FALSE(ran);
  EXPECT_TRUE(rt_.with(writes(b_)).try_lease());

  const result<job> queued = rt_.with(writes(a_)).try_submit([](stream s, words to) { add(s, to, 2); });
  ASSERT_TRUE(queued);
  held.release();
  queued->wait();
  EXPECT_TRUE(rt_.with(writes(a_)).try_launch([](stream s, words to) { add(s, to, 3); }));
  EXPECT_TRUE(all_equal(a_, 5));
}

TEST_F(verbs, after_orders_jobs_that_share_no_buffer) {
  const gate pause;
  const job first = rt_.with(writes(a_)).launch(pause.body());
  job on_device;
  std::jthread([&] { on_device = rt_.with(writes(b_)).after(first).launch(nothing); }).join();
  const job on_host = rt_.with().after(first).on_host([&] { EXPECT_TRUE(first.done()); });
  EXPECT_FALSE(on_device.wait_for(5ms));
  EXPECT_FALSE(on_host.done());
  EXPECT_EQ(rt_.with().after(first).try_lease().error(), errc::busy);
  pause.open();
  on_device.wait();
  on_host.wait();
}

TEST_F(verbs, after_takes_a_job_of_another_runtime) {
  test_runtime other({.max_streams = 1, .max_jobs_per_stream = 2});
  auto held = a_.host_write();
  const job first = rt_.with(writes(a_)).submit(nothing);
  const job second = other.with().after(first).submit(nothing);
  EXPECT_FALSE(second.done());
  held.release();
  second.wait();
  EXPECT_TRUE(first.done());
}

TEST_F(verbs, a_move_only_callable_lives_until_its_work_has_ended) {
  const gate pause;
  auto kept = std::make_shared<int>();
  const std::weak_ptr<int> watched = kept;
  const job made = rt_.with().submit(
      [&pause, kept = std::move(kept), only = std::make_unique<int>()](stream s) { pause.hold(s); });
  ASSERT_TRUE(pause.reached());
  EXPECT_FALSE(watched.expired());
  pause.open();
  made.wait();
  EXPECT_TRUE(watched.expired());
}

TEST_F(verbs, callables_and_buffers_are_let_go_with_nobody_waiting) {
  auto kept = std::make_shared<int>();
  const std::weak_ptr<int> watched = kept;
  const std::size_t before = rt_.stats().buffers;
  const job made = rt_.with(writes(rt_.make_buffer<word>(8))).submit([kept = std::move(kept)](stream s, words) {
    busy(s, 20ms);
  });
  EXPECT_TRUE(eventually([&] { return watched.expired() && rt_.stats().buffers == before; }));
  EXPECT_TRUE(made.done());
}

TEST_F(verbs, then_runs_once_on_a_worker_and_may_use_the_library) {
  const gate pause;
  const job made = rt_.with(writes(a_)).launch([&](stream s, words to) {
    pause.hold(s);
    add(s, to, 9);
  });
  std::atomic<int> calls{0};
  const auto callback = [&, caller = std::this_thread::get_id()](std::error_code status) {
    EXPECT_FALSE(status);
    EXPECT_NE(std::this_thread::get_id(), caller);
    EXPECT_TRUE(all_equal(a_, 9));
    ++calls;
  };
  made.then(callback);
  EXPECT_EQ(calls, 0);
  pause.open();
  ASSERT_TRUE(eventually([&] { return calls == 1; }));
  made.then(callback);
  ASSERT_TRUE(eventually([&] { return calls == 2; }));
  rt_.shutdown();
  EXPECT_EQ(calls, 2);
}

TEST_F(verbs, a_body_may_only_queue_more_work) {
  const job earlier = rt_.with().launch(nothing);
  job queued;
  rt_.with(writes(a_)).launch([&](stream s, words to) {
    fill(s, to, 1);
    auto call = rt_.with(writes(b_));
    const std::vector<std::function<void()>> forbidden{[&] { call.launch(nothing); },
                                                       [&] { static_cast<void>(call.try_launch(nothing)); },
                                                       [&] { call.submit(nothing); },
                                                       [&] { call.on_host(nothing); },
                                                       [&] { static_cast<void>(call.lease()); },
                                                       [&] { static_cast<void>(call.try_lease()); },
                                                       [&] { earlier.wait(); },
                                                       [&] { rt_.shutdown(); }};
    for (const auto& each : forbidden) EXPECT_EQ(code_of(each), errc::unsupported);
    EXPECT_TRUE(call.try_on_host(nothing));
    queued = rt_.with(writes(a_)).try_submit([](stream next, words again) { add(next, again, 1); }).value();
  });
  queued.wait();
  EXPECT_TRUE(all_equal(a_, 2));
}

TEST_F(verbs, jobs_outlive_the_thread_that_made_them) {
  const gate pause;
  std::jthread([&] {
    rt_.with(writes(a_)).launch(pause.body());
    rt_.with(writes(a_)).submit([](stream s, words to) { add(s, to, 3); });
  }).join();
  pause.open();
  EXPECT_TRUE(all_equal(a_, 3));
}

TEST_F(verbs, threads_past_the_stream_limit_borrow) {
  test_runtime few({.max_streams = 3, .max_jobs_per_stream = 4});
  const auto total = few.make_buffer<word>(10);
  on_threads(24, [&](std::size_t) {
    const auto own = few.make_buffer<word>(10);
    for (int i = 0; i != 40; ++i) few.with(writes(own)).launch([](stream s, words to) { add(s, to, 1); });
    EXPECT_TRUE(all_equal(own, 40));
    few.with(writes(total)).launch([](stream s, words to) { add(s, to, 1); });
  });
  EXPECT_TRUE(all_equal(total, 24));
}

TEST_F(verbs, what_the_backend_cannot_run_is_unsupported) {
  // This file is not compiled by nvcc, so its for_each has no kernel.
  const auto body = [&](stream s) {
    if (rt_.backend() == backend_kind::cuda) return for_each(s, 1, nothing);
    static_cast<void>(static_cast<CUstream_st*>(s));
  };
  EXPECT_EQ(code_of([&] { rt_.with().launch(body); }), errc::unsupported);
}

}  // namespace
}  // namespace tasuki::testing::verbs_test
