// At a limit the blocking verbs wait their turn and the try_ verbs refuse.

#include <pthread.h>

#include <array>
#include <future>
#include <memory>
#include <numeric>
#include <string_view>

#include "support/spy.hpp"
#include "support/support.hpp"

namespace tasuki::testing::overload_test {
namespace {

constexpr std::size_t kibibyte = 1024;
constexpr options one_place{.max_pending_jobs = 1, .max_streams = 4, .max_jobs_per_stream = 8};
constexpr options one_mebibyte{.max_streams = 4,
                               .max_jobs_per_stream = 8,
                               .max_device_bytes = 1024 * kibibyte,
                               .max_pinned_bytes = 1024 * kibibyte};

buffer<std::byte> allocate(runtime& rt, std::size_t kibibytes, placement where = placement::device) {
  return rt.make_buffer<std::byte>(kibibytes * kibibyte, {.placement = where});
}

TEST(overload, a_full_queue_refuses_try_verbs_and_leaves_their_callable) {
  test_runtime rt(one_place);
  const auto data = rt.make_buffer<word>(8);
  auto held = data.host_write();
  const job filling = rt.with(reads(data)).submit(nothing);
  int seen = 0;
  auto body = [&seen, owned = std::make_unique<int>(5)](auto...) { seen = owned ? *owned : -1; };
  // NOLINTBEGIN(bugprone-use-after-move): a refused callable is not moved from
  EXPECT_EQ(rt.with().try_submit(std::move(body)).error(), errc::overloaded);
  EXPECT_EQ(rt.with().try_on_host(std::move(body)).error(), errc::overloaded);
  EXPECT_NO_THROW(rt.with().launch(nothing).wait()) << "a launch needs no room";
  held.release();
  filling.wait();
  rt.with().try_submit(std::move(body))->wait();
  // NOLINTEND(bugprone-use-after-move)
  EXPECT_EQ(seen, 5);
}

TEST(overload, a_job_keeps_its_room_until_it_has_ended_on_the_device) {
  test_runtime rt(one_place);
  const gate kernel;
  rt.with().submit(kernel.body());
  ASSERT_TRUE(kernel.reached());
  EXPECT_EQ(rt.with().try_submit(nothing).error(), errc::overloaded);
  kernel.open();
  EXPECT_TRUE(eventually([&] { return rt.with().try_submit(nothing).has_value(); }));
}

TEST(overload, room_goes_to_those_who_have_waited_longest) {
  constexpr std::size_t waiters = 8;
  std::vector<std::size_t> order;  // with one place, jobs run one at a time
  test_runtime rt(one_place);
  const auto data = rt.make_buffer<word>(8);
  auto held = data.host_write();
  rt.with(reads(data)).submit(nothing);
  const auto note = [&order](std::size_t who) { return [&order, who](auto...) { order.push_back(who); }; };
  std::vector<std::jthread> line;
  for (std::size_t i = 0; i != waiters; ++i) {
    line.emplace_back([&, i] { i % 2 == 0 ? rt.with().submit(note(i)) : rt.with().on_host(note(i)); });
    EXPECT_TRUE(blocked_threads(rt, i + 1));
  }
  held.release();
  while (!rt.with().try_submit(note(waiters))) std::this_thread::yield();
  line.clear();
  rt.shutdown();
  std::vector<std::size_t> expected(waiters + 1);
  std::iota(expected.begin(), expected.end(), 0);
  EXPECT_EQ(order, expected);
}

TEST(overload, a_call_that_waits_for_room_has_no_place_in_the_order_yet) {
  test_runtime rt(one_place);
  const auto data = rt.make_buffer<word>(8);
  const gate kernel;
  rt.with().submit(kernel.body());
  std::jthread waiter([&] { rt.with(writes(data)).submit([](stream s, words to) { add(s, to, 1); }); });
  EXPECT_TRUE(blocked_threads(rt, 1));
  assign(data, 10);
  kernel.open();
  waiter.join();
  EXPECT_TRUE(all_equal(data, 11));
}

TEST(overload, room_is_returned_before_callbacks_run) {
  std::promise<errc> from_callback;
  test_runtime rt(one_place);
  const gate kernel;
  rt.with().submit(kernel.body()).then([&](std::error_code) {
    from_callback.set_value(rt.with().try_submit(nothing).error());
  });
  kernel.open();
  EXPECT_EQ(from_callback.get_future().get(), errc{});
}

TEST(overload, a_full_stream_refuses_try_launch_and_holds_launch) {
  test_runtime rt({.max_streams = 4, .max_jobs_per_stream = 3});
  const gate kernel;
  for (int i = 0; i != 3; ++i) ASSERT_TRUE(rt.with().try_launch(kernel.body()));
  EXPECT_EQ(rt.with().try_launch(nothing).error(), errc::overloaded);
  std::atomic<bool> opened{false};
  const std::jthread opener([&] {
    EXPECT_TRUE(blocked_threads(rt, 1));
    EXPECT_TRUE(rt.with().try_launch(nothing)) << "another thread has another stream";
    opened = true;
    kernel.open();
  });
  rt.with().launch([&](stream) { EXPECT_TRUE(opened); });
}

TEST(overload, jobs_stay_on_the_host_while_every_stream_is_full) {
  std::atomic<int> entered{0};
  test_runtime rt({.max_streams = 2, .max_jobs_per_stream = 2});
  const gate kernel;
  std::vector<job> jobs;
  for (int i = 0; i != 20; ++i) {
    jobs.push_back(rt.with().submit([&](stream s) {
      ++entered;
      kernel.hold(s);
    }));
  }
  EXPECT_TRUE(eventually([&] { return rt.stats().jobs_in_flight == 4; }));
  EXPECT_EQ(code_of([&] { rt.with().timeout(10ms).launch(nothing); }), errc::timed_out);
  EXPECT_EQ(entered, 4);
  EXPECT_EQ(rt.stats().jobs_queued, 16);
  kernel.open();
  for (const job& each : jobs) each.wait();
  EXPECT_EQ(entered, 20);
}

TEST(overload, many_threads_get_through_the_smallest_limits) {
  constexpr word threads = 12;
  constexpr word rounds = 25;
  test_runtime rt({.max_pending_jobs = 1, .max_streams = 1, .max_jobs_per_stream = 1, .dispatchers = 1});
  const auto total = rt.make_buffer<word>(16);
  const auto increment = [](stream s, words to) { add(s, to, 1); };
  on_threads(threads, [&](std::size_t) {
    const auto own = rt.make_buffer<word>(16, {.placement = placement::device});
    for (word round = 1; round <= rounds; ++round) {
      rt.with(writes(own)).launch(increment);
      rt.with(writes(total)).submit(increment);
      EXPECT_TRUE(all_equal(own, round));
    }
  });
  EXPECT_TRUE(all_equal(total, threads * rounds));
}

TEST(overload, an_allocation_beside_live_buffers_fails_with_the_figures) {
  for (const placement where : {placement::device, placement::mapped}) {
    test_runtime rt(one_mebibyte);
    auto kept = allocate(rt, 768, where);
    const std::string text = text_of([&] { return allocate(rt, 512, where); });
    const char* const side = where == placement::device ? "device" : "pinned";
    for (const char* part : {"out of memory", side, "524288", "786432", "1048576"}) {
      EXPECT_TRUE(contains(text, part));
    }
    EXPECT_EQ(code_of([&] { return allocate(rt, 256, where); }), errc{}) << "the limit itself fits";
    kept = {};
    EXPECT_EQ(code_of([&] { return allocate(rt, 1024, where); }), errc{});
    EXPECT_EQ(code_of([&] { return allocate(rt, 1025, where); }), errc::out_of_memory);
  }
}

TEST(overload, an_allocation_above_the_limit_says_so) {
  test_runtime rt({.max_streams = 2, .max_jobs_per_stream = 8, .max_device_bytes = 4 * kibibyte});
  EXPECT_TRUE(contains(text_of([&] { return allocate(rt, 8); }),
                       "8192 device bytes are needed, which is more than the limit of 4096"));
}

TEST(overload, the_copies_of_a_mirrored_buffer_count_when_they_are_made) {
  test_runtime rt(one_mebibyte);
  auto device = allocate(rt, 768);
  auto pinned = allocate(rt, 768, placement::mapped);
  const auto lazy = allocate(rt, 512, placement::mirrored);
  EXPECT_EQ(code_of([&] { return lazy.host_write(); }), errc::out_of_memory);
  EXPECT_EQ(code_of([&] { return device.host_read(); }), errc::out_of_memory) << "staging counts too";
  EXPECT_EQ(code_of([&] { rt.with(writes(lazy)).launch(nothing); }), errc::out_of_memory);
  EXPECT_EQ(rt.with(writes(lazy)).try_launch(nothing).error(), errc::out_of_memory);
  device = pinned = {};
  rt.with(writes(lazy)).launch(nothing);
  EXPECT_EQ(code_of([&] { return lazy.host_read(); }), errc{});
}

TEST(overload, an_allocation_reclaims_idle_blocks_of_other_sizes) {
  for (const placement where : {placement::device, placement::mapped}) {
    test_runtime rt(one_mebibyte);
    for (const std::size_t kibibytes : {16U, 1024U, 64U, 600U, 1U, 900U}) {
      std::vector<buffer<std::byte>> all(1024 / kibibytes);
      for (auto& each : all) each = allocate(rt, kibibytes, where);
      const statistics now = rt.stats();
      EXPECT_LE(now.device.pooled + now.pinned.pooled, 2048 * kibibyte) << kibibytes;
    }
  }
}

TEST(overload, an_allocation_reclaims_the_blocks_of_jobs_that_nobody_waited_for) {
  test_runtime rt(one_mebibyte);
  for (int i = 0; i != 50; ++i) {
    const auto request = rt.with(overwrites(allocate(rt, 768)));
    i % 2 == 0 ? request.launch(nothing) : request.submit(nothing);
  }
  EXPECT_EQ(rt.stats().device.peak, 768 * kibibyte);
}

TEST(overload, an_allocation_reclaims_the_block_of_a_job_that_another_thread_is_retiring) {
  test_runtime rt({.max_streams = 2, .max_jobs_per_stream = 8, .max_device_bytes = 4 * kibibyte});
  const token ended = rt.make_token();
  const std::jthread retirer([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) static_cast<void>(rt.stats());
  });
  for (int round = 0; round != 20000; ++round) {
    rt.with(overwrites(allocate(rt, 4)), writes(ended)).launch(nothing);
    static_cast<void>(rt.with(writes(ended)).lease());
    ASSERT_TRUE(rt.try_make_buffer<std::byte>(4 * kibibyte, {.placement = placement::device})) << round;
  }
}

TEST(overload, calls_wait_for_the_memory_of_a_dropped_buffer) {
  test_runtime rt(one_mebibyte);
  const auto launched = allocate(rt, 256, placement::mirrored);
  const auto queued = allocate(rt, 256, placement::mirrored);
  const gate kernel;
  rt.with(overwrites(allocate(rt, 1024))).launch(kernel.body());
  EXPECT_EQ(rt.with(writes(launched)).try_launch(nothing).error(), errc::overloaded);
  const job waiting = rt.with(writes(queued)).submit(nothing);
  auto made = std::async(std::launch::async, code_of, [&] { return allocate(rt, 256); });
  auto ran = std::async(std::launch::async, code_of, [&] { rt.with(writes(launched)).launch(nothing); });
  EXPECT_TRUE(blocked_threads(rt, 2));
  EXPECT_EQ(waiting.status(), errc::pending);
  kernel.open();
  EXPECT_EQ(made.get(), errc{});
  EXPECT_EQ(ran.get(), errc{});
  EXPECT_NO_THROW(waiting.wait());
  EXPECT_EQ(rt.stats().device.peak, 1024 * kibibyte);
}

TEST(overload, a_small_allocation_does_not_pass_a_large_one_that_waits) {
  test_runtime rt(one_mebibyte);
  const gate kernel;
  rt.with(overwrites(allocate(rt, 512))).launch(kernel.body());
  auto large = std::async(std::launch::async, [&] { return allocate(rt, 768); });
  EXPECT_TRUE(blocked_threads(rt, 1));
  auto little = std::async(std::launch::async, [&] { return allocate(rt, 128); });
  EXPECT_TRUE(blocked_threads(rt, 2));
  kernel.open();
  EXPECT_NO_THROW(little.get());
  EXPECT_NO_THROW(large.get());
}

/// A queue of a size that counts as large. It has one job on the device, others behind a lease, and one free
/// place.
class large_queue : public ::testing::Test {
 protected:
  static constexpr std::size_t places = 4096;

  void SetUp() override {
    rt_->with().submit(kernel_.body());
    ASSERT_TRUE(eventually([&] { return rt_->stats().jobs_in_flight == 1; }));
    for (std::size_t i = 2; i != places; ++i) add_stuck_job();
  }

  void add_stuck_job() { rt_->with(reads(data_)).submit(nothing); }

  std::atomic<int> callers_queries_{0};
  spied_runtime rt_{{.max_pending_jobs = places, .max_streams = 4}};
  const buffer<word> data_ = rt_->make_buffer<word>(8);
  const buffer<word> mapped_ = rt_->make_buffer<word>(8, {.placement = placement::mapped});
  const host_lease<word> held_ = data_.host_write();
  const gate kernel_;
};

TEST_F(large_queue, has_room_at_once_after_a_lease_has_waited_for_a_job) {
  const auto poller = std::make_shared<gate>();
  rt_.before_calls([poller](operation call) {
    std::array<char, 16> name{};
    pthread_getname_np(pthread_self(), name.data(), name.size());
    if (call == operation::query && std::string_view(name.data()) == "tasuki-complete")
      poller->hold_this_thread();
  });
  EXPECT_TRUE(poller->reached());
  rt_->with(writes(mapped_)).submit(nothing);
  EXPECT_TRUE(eventually([&] { return rt_->with(reads(mapped_)).try_lease().has_value(); }));
  const auto next = std::async(std::launch::async, [&] { rt_->with().submit(nothing); });
  EXPECT_EQ(next.wait_for(5s), std::future_status::ready);
  poller->open();
  rt_.before_calls({});
}

TEST_F(large_queue, is_polled_only_by_callers_in_a_hurry) {
  static thread_local bool is_caller = false;
  add_stuck_job();
  rt_.before_calls([&](operation call) { callers_queries_ += call == operation::query && is_caller ? 1 : 0; });
  const auto as_caller = [&](auto call) {
    return std::async(std::launch::async, [&, call] {
      is_caller = true;
      call();
      return callers_queries_.exchange(0);
    });
  };

  EXPECT_GT(as_caller([&] { EXPECT_EQ(rt_->with().try_submit(nothing).error(), errc::overloaded); }).get(), 0);
  const auto with_a_limit = [&] { rt_->with().timeout(1ms).submit(nothing); };
  EXPECT_GT(as_caller([&] { EXPECT_EQ(code_of(with_a_limit), errc::timed_out); }).get(), 0);

  auto patient = as_caller([&] { rt_->with().submit(nothing); });
  EXPECT_TRUE(blocked_threads(*rt_, 1));
  kernel_.open();  // only the completion thread can notice this
  EXPECT_EQ(patient.get(), 0);
  rt_.before_calls({});
}

}  // namespace
}  // namespace tasuki::testing::overload_test
