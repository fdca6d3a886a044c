// Staging under a limit on pinned bytes. Leases and host jobs on the same range share it.

#include <sstream>

#include "support/spy.hpp"
#include "support/support.hpp"

namespace tasuki::testing::staging_test {
namespace {

constexpr std::size_t mebibyte = 1 << 20;

options with_pinned(std::size_t bytes) {
  return {.max_streams = 4, .max_jobs_per_stream = 8, .max_pinned_bytes = bytes};
}

buffer<char> staged(runtime& rt, std::size_t bytes) {
  return rt.make_buffer<char>(bytes, {.placement = placement::device});
}

bool waits_for_memory(const runtime& rt, const std::string& job_name) {
  return eventually([&] {
    std::istringstream lines(rt.dump());
    for (std::string line; std::getline(lines, line);) {
      if (contains(line, job_name) && contains(line, "waited for memory")) return true;
    }
    return false;
  });
}

TEST(shared_staging, does_not_make_a_lease_that_can_never_fit_wait) {
  test_runtime rt(with_pinned(3 * mebibyte / 2));
  const auto a = staged(rt, mebibyte);
  const auto b = staged(rt, mebibyte);
  const auto elsewhere = a.host_read().detach();
  EXPECT_EQ(code_of([&] { static_cast<void>(rt.with(reads(a), reads(b)).lease()); }), errc::out_of_memory);
}

TEST(shared_staging, is_not_kept_by_a_lease_that_waits_behind_another) {
  test_runtime rt(with_pinned(5 * mebibyte / 2));
  const auto a = staged(rt, mebibyte);
  const auto tiny = staged(rt, 4096);
  const auto large = staged(rt, 2 * mebibyte);
  auto held = a.host_read();
  const std::jthread first([&] { EXPECT_EQ(large.host_read().size(), large.size()); });
  ASSERT_TRUE(blocked_threads(rt, 1));
  const std::jthread second([&] { EXPECT_TRUE(std::get<0>(rt.with(reads(a), reads(tiny)).lease())); });
  ASSERT_TRUE(blocked_threads(rt, 2));
  held.release();
}

TEST(shared_staging, that_the_waiter_itself_keeps_is_not_needed_twice) {
  test_runtime rt(with_pinned(100 << 10));
  const auto a = staged(rt, 60 << 10);
  const auto b = staged(rt, 30 << 10);
  const auto held = a.host_read();
  const std::jthread other([&rt, briefly = staged(rt, 20 << 10).host_read().detach()]() mutable {
    EXPECT_TRUE(waits_for_memory(rt, "needy"));
    briefly.release();
  });
  EXPECT_EQ(text_of([&] { rt.with(reads(a), reads(b)).name("needy").on_host(nothing).wait(); }), "");
}

TEST(shared_staging, serves_a_job_that_was_waiting_before_it_was_made) {
  test_runtime rt(with_pinned(100 << 10));
  const auto a = staged(rt, 60 << 10);
  const auto b = staged(rt, 30 << 10);
  auto briefly = staged(rt, 20 << 10).host_read();
  const job needy = rt.with(reads(a), reads(b)).name("needy").on_host(nothing);
  ASSERT_TRUE(waits_for_memory(rt, "needy"));
  const auto held = a.host_read();
  briefly.release();
  EXPECT_EQ(text_of([&] { needy.wait(); }), "");
}

TEST(shared_staging, that_a_job_is_being_given_does_not_count_against_it) {
  spied_runtime rt(with_pinned(9 * mebibyte));
  const auto a = staged(*rt, 4 * mebibyte);
  const auto b = staged(*rt, 2 * mebibyte);
  const auto c = staged(*rt, 2 * mebibyte);
  const auto held = a.host_read();
  auto briefly = staged(*rt, 2 * mebibyte).host_read();
  const job stuck = rt->with(reads(staged(*rt, 6 * mebibyte))).name("stuck").on_host(nothing);
  ASSERT_TRUE(waits_for_memory(*rt, "stuck"));
  const job needy = rt->with(reads(b), reads(c)).name("needy").on_host(nothing);
  ASSERT_TRUE(waits_for_memory(*rt, "needy"));

  // One of its two windows reuses the lease's, and the other needs the driver.
  const gate half_served;
  rt.before_calls([&](operation call) {
    if (call == operation::allocate) half_served.hold_this_thread();
  });
  briefly.release();
  ASSERT_TRUE(half_served.reached());
  // Stuck jobs are failed newest first, so the other has been judged by now.
  EXPECT_EQ(code_of([&] { stuck.wait(); }), errc::out_of_memory);
  half_served.open();
  EXPECT_EQ(text_of([&] { needy.wait(); }), "");
  rt.before_calls({});
}

TEST(shared_staging, that_others_keep_does_not_hide_that_a_task_is_stuck) {
  test_runtime rt(with_pinned(100 << 10));
  const auto a = staged(rt, 60 << 10);
  const auto b = staged(rt, 30 << 10);
  const auto in_the_way = staged(rt, 20 << 10).host_read();
  const auto elsewhere = a.host_read().detach();
  const job needy = rt.with(reads(a), reads(b)).on_host(nothing);
  EXPECT_EQ(code_of([&] { needy.wait(); }), errc::out_of_memory);
  EXPECT_EQ(code_of([&] { static_cast<void>(rt.with(reads(a), reads(b)).lease()); }), errc::would_deadlock);
}

TEST(shared_staging, does_not_keep_a_job_waiting_that_can_no_longer_fit) {
  test_runtime rt(with_pinned(100 << 10));
  const auto a = staged(rt, 60 << 10);
  const auto b = staged(rt, 30 << 10);
  const auto first = staged(rt, 20 << 10).host_read();
  const auto elsewhere = a.host_read().detach();
  const job needy = rt.with(reads(a), reads(b)).name("needy").on_host(nothing);
  ASSERT_TRUE(waits_for_memory(rt, "needy"));
  const auto kept = rt.make_buffer<char>(15 << 10, {.placement = placement::mapped});
  ASSERT_TRUE(eventually([&] { return needy.done(); }));
  EXPECT_EQ(needy.status(), errc::out_of_memory);
}

TEST(deadlock, over_staging_spares_a_job_that_holds_back_little) {
  test_runtime rt(with_pinned(100 << 10));
  auto held = staged(rt, 50 << 10).host_read();
  const job awaited = rt.with(reads(staged(rt, 60 << 10))).name("awaited").on_host(nothing);
  ASSERT_TRUE(waits_for_memory(rt, "awaited"));
  auto scratch = rt.make_buffer<char>(256, {.placement = placement::mapped});
  const job bystander = rt.with(reads(staged(rt, 60 << 10)), reads(scratch)).name("bystander").on_host(nothing);
  scratch = {};  // a few bytes now wait for it
  ASSERT_TRUE(waits_for_memory(rt, "bystander"));
  EXPECT_EQ(code_of([&] { awaited.wait(); }), errc::out_of_memory);
  held.release();
  EXPECT_EQ(text_of([&] { bystander.wait(); }), "");
}

}  // namespace
}  // namespace tasuki::testing::staging_test
