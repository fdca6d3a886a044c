// What a thread that must not wait has beside the `try_` verbs: queued leases, buffers and errors.

#include <future>
#include <stdexcept>

#include "support/support.hpp"

namespace tasuki::testing::never_waiting_test {
namespace {

constexpr options small{.max_streams = 4, .max_jobs_per_stream = 8};

class lease_then : public ::testing::TestWithParam<placement> {};

TEST_P(lease_then, takes_its_place_at_once_and_holds_it_beyond_the_job) {
  test_runtime rt(small);
  const gate slow;
  const auto data = rt.make_buffer<word>(64, {.placement = GetParam()});
  rt.with(overwrites(data)).launch([&](stream s, words to) {
    slow.hold(s);
    fill(s, to, 5);
  });
  host_lease<word> kept;
  const job granted =
      rt.with(writes(data)).lease_then([&](host_lease<word> given) { kept = std::move(given); });
  const job later = rt.with(writes(data)).submit([](stream s, words to) { add(s, to, 1); });
  EXPECT_FALSE(granted.done());
  slow.open();
  granted.wait();
  ASSERT_EQ(kept.size(), 64U);
  EXPECT_FALSE(later.wait_for(1ms)) << "a detached lease is no deadlock";
  for (word& each : kept) each *= 2;
  kept.release();
  EXPECT_TRUE(all_equal(data, 11));
}

INSTANTIATE_TEST_SUITE_P(placement, lease_then, all_placements(), placement_name);

TEST(queued_lease, gives_what_lease_would_and_outlives_its_thread_and_runtime) {
  std::vector<host_lease<const word>> kept;
  {
    test_runtime rt(small);
    const std::vector all{rt.make_buffer<word>(1), rt.make_buffer<word>(2)};
    assign(all[1], 7);
    std::jthread([&] {
      auto call = rt.with(writes(rt.make_token()), reads(all));
      EXPECT_TRUE(
          call.try_lease_then([&](decltype(call)::leases given) { kept = std::move(std::get<1>(given)); }));
    }).join();
  }
  ASSERT_EQ(kept.size(), 2U);
  EXPECT_EQ(kept[1][1], 7U);
}

TEST(queued_lease, fails_without_a_call_when_it_is_cancelled_or_late) {
  test_runtime rt(small);
  const auto data = rt.make_buffer<word>(8);
  const auto unexpected = [](auto) { ADD_FAILURE() << "it was called"; };
  auto held = data.host_write();
  EXPECT_TRUE(rt.with(reads(data)).lease_then(unexpected).cancel());
  EXPECT_EQ(code_of([&] { rt.with(reads(data)).timeout(1ms).lease_then(unexpected).wait(); }), errc::timed_out);
  const job blocked = rt.with(reads(data)).lease_then(nothing);
  EXPECT_EQ(code_of([&] { blocked.wait(); }), errc::would_deadlock);
  held.release();
  blocked.wait();
  EXPECT_TRUE(rt.with(writes(data)).try_lease());
}

TEST(never_waiting, try_make_buffer_says_why_it_has_no_buffer) {
  test_runtime rt({.max_streams = 4, .max_device_bytes = 4096, .max_pinned_bytes = 4096});
  const gate running;
  const auto attempt = [&](std::size_t count) {
    return rt.try_make_buffer<word>(count, {.placement = placement::device});
  };
  const job user = rt.with(overwrites(*attempt(1024))).launch(running.body());
  EXPECT_EQ(attempt(1024).error(), errc::overloaded);
  EXPECT_EQ(attempt(1025).error(), errc::out_of_memory);
  EXPECT_EQ(code_of([&] { return attempt(SIZE_MAX); }), errc::invalid_argument);
  running.open();
  user.wait();
  EXPECT_TRUE(all_equal(*attempt(1024), 0));
  rt.shutdown();
  EXPECT_EQ(attempt(1).error(), errc::shut_down);
}

template <class Result>
concept gives_members = requires { std::declval<Result>().operator->(); };
static_assert(gives_members<result<job>> && gives_members<result<host_lease<word>>&> &&
              !gives_members<result<host_lease<word>>>);

TEST(never_waiting, a_job_gives_its_exception) {
  test_runtime rt(small);
  const auto data = rt.make_buffer<word>(8);
  auto held = data.host_write();
  const job fine = rt.with(reads(data)).on_host(nothing);
  const job unwanted = rt.with(reads(data)).name("unwanted").on_host(nothing);
  EXPECT_FALSE(unwanted.exception());
  unwanted.cancel();
  EXPECT_TRUE(contains(text_of([&] { std::rethrow_exception(unwanted.exception()); }), "unwanted"));
  held.release();
  fine.wait();
  EXPECT_FALSE(fine.exception());
}

TEST(queued_lease, marks_what_an_exception_interrupts_and_leaves_an_ended_job_as_it_was) {
  test_runtime rt(small);
  const auto data = rt.make_buffer<word>(8);
  const job threw = rt.with(writes(data)).lease_then([](host_lease<word>) { throw std::range_error("half"); });
  EXPECT_EQ(code_of([&] { threw.wait(); }), errc::job_failed);
  EXPECT_EQ(code_of([&] { return data.host_read(); }), errc::dependency_failed);

  std::promise<host_lease<word>> promised;
  const job fine = rt.with(overwrites(data)).lease_then([&](host_lease<word> given) {
    promised.set_value(std::move(given));
  });
  fine.wait();
  const auto write_half = [&] {
    const host_lease<word> given = promised.get_future().get();
    throw std::range_error("half");
  };
  EXPECT_THROW(write_half(), std::range_error);
  EXPECT_EQ(code_of([&] { return data.host_read(); }), errc::dependency_failed);
  EXPECT_FALSE(fine.status());
}

}  // namespace
}  // namespace tasuki::testing::never_waiting_test
