// Leases that come through the work queue.

#include <future>
#include <stdexcept>

#include "support/support.hpp"

namespace tasuki::testing {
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
}  // namespace tasuki::testing
