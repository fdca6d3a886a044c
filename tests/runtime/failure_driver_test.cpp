// A launch, copy or allocation that the driver refuses fails one job and what depends on it.

#include "support/spy.hpp"
#include "support/support.hpp"

namespace tasuki::testing::failure_driver_test {
namespace {

constexpr options small{.max_streams = 4, .max_jobs_per_stream = 8};
constexpr auto increment = [](stream s, words to) { add(s, to, 1); };

/// `broken` must fail both verbs with `code` and mark their output, and leave the runtime working.
void expect_contained(runtime& rt, errc code, const std::function<void()>& before,
                      const std::function<void(stream, words)>& broken) {
  for (const bool queued : {false, true}) {
    const auto bystander = rt.make_buffer<word>(64);
    const auto data = rt.make_buffer<word>(64);
    rt.with(writes(bystander)).launch(increment).wait();
    assign(data, 5);
    before();
    const auto request = rt.with(writes(data));
    EXPECT_EQ(code_of([&] { (queued ? request.submit(broken) : request.launch(broken)).wait(); }), code);
    EXPECT_EQ(code_of([&] { request.submit(increment).wait(); }), errc::dependency_failed);

    rt.with(writes(bystander)).launch(increment);
    rt.with(writes(bystander)).submit(increment);
    EXPECT_TRUE(all_equal(bystander, 3));
    data.clear_error();
    request.launch(increment);
    EXPECT_TRUE(all_equal(data, 6));
    EXPECT_TRUE(rt.health());
  }
}

TEST(driver_failure, a_bad_launch_fails_only_its_own_job) {
  TASUKI_SKIP_WITHOUT_GPU();
  test_runtime rt({.max_streams = 4, .max_jobs_per_stream = 8, .dispatchers = 1});
  expect_contained(rt, errc::job_failed, nothing, [](stream s, words) { bad_launch(s); });
}

TEST(driver_failure, a_refused_launch_or_upload_fails_only_its_own_job) {
  spied_runtime rt(small);
  for (const operation call : {operation::run, operation::copy}) {
    expect_contained(*rt, errc::job_failed, [&] { rt.fail_next(call); }, increment);
  }
}

TEST(driver_failure, a_refused_download_fails_the_lease_and_keeps_the_data) {
  spied_runtime rt(small);
  for (const placement where : {placement::mirrored, placement::device}) {
    const auto data = rt->make_buffer<word>(64, {.placement = where});
    rt->with(writes(data)).launch(increment);
    rt.fail_next(operation::copy);
    EXPECT_EQ(code_of([&] { return data.host_write(); }), errc::job_failed);
    EXPECT_TRUE(all_equal(data, 1));
  }
}

TEST(driver_failure, a_refused_write_back_marks_what_the_lease_wrote) {
  spied_runtime rt(small);
  const auto data = rt->make_buffer<word>(64, {.placement = placement::device});
  auto lease = data.host_overwrite();
  rt.fail_next(operation::copy);
  lease.release();
  EXPECT_EQ(code_of([&] { rt->with(reads(data)).launch(nothing); }), errc::dependency_failed);
  assign(data, 2);
  EXPECT_TRUE(all_equal(data, 2));
}

TEST(driver_failure, a_job_that_cannot_follow_another_stream_does_not_run) {
  spied_runtime rt(small);
  const auto data = rt->make_buffer<word>(64);
  const gate kernel;
  rt->with(writes(data)).launch(kernel.body());
  rt.fail_next(operation::wait);
  const job follower = rt->with(reads(data)).submit([](stream, const_words) { ADD_FAILURE() << "it ran"; });
  EXPECT_EQ(code_of([&] { follower.wait(); }), errc::job_failed);
  kernel.open();
  EXPECT_TRUE(all_equal(data, 0));
}

TEST(driver_failure, a_refused_allocation_is_not_charged_and_not_remembered) {
  spied_runtime rt(small);
  const auto allocate = [&] { return rt->make_buffer<word>(64, {.placement = placement::device}); };
  rt.fail_next(operation::allocate, errc::out_of_memory);
  EXPECT_EQ(code_of(allocate), errc::out_of_memory);
  EXPECT_EQ(rt->stats().device.used, 0);
  EXPECT_EQ(rt->stats().buffers, 0);
  const auto data = allocate();
  rt->with(writes(data)).launch(increment);
  EXPECT_TRUE(all_equal(data, 1));
}

TEST(driver_failure, after_a_real_shortage_the_same_thread_launches_cleanly) {
  TASUKI_SKIP_WITHOUT_GPU();
  test_runtime rt(small);
  // This is within the limit, so the driver is asked, but some of the device's memory is always taken.
  const std::size_t everything = rt.stats().device.limit / 256 * 256;
  const std::string text =
      text_of([&] { return rt.make_buffer<std::byte>(everything, {.placement = placement::device}); });
  EXPECT_TRUE(contains(text, "out of memory"));
  EXPECT_TRUE(contains(text, "the driver refused"));
  const auto data = rt.make_buffer<word>(64);
  EXPECT_NO_THROW(rt.with(writes(data)).launch(increment).wait());
  EXPECT_TRUE(all_equal(data, 1));
}

TEST(driver_failure, a_queued_job_that_gets_no_memory_fails_with_its_dependents) {
  test_runtime rt({.max_streams = 4, .max_jobs_per_stream = 8, .max_device_bytes = 1 << 20});
  const auto large = rt.make_buffer<word>(1 << 20);
  const auto out = rt.make_buffer<word>(64);
  const auto bystander = rt.make_buffer<word>(64);
  const job needy = rt.with(reads(large), overwrites(out)).submit(nothing);
  const job dependent = rt.with(reads(out)).on_host(nothing);
  rt.with(writes(bystander)).submit(increment);
  EXPECT_EQ(code_of([&] { needy.wait(); }), errc::out_of_memory);
  EXPECT_EQ(code_of([&] { dependent.wait(); }), errc::dependency_failed);
  EXPECT_TRUE(contains(text_of([&] { dependent.wait(); }), "out of memory"));
  EXPECT_TRUE(all_equal(bystander, 1));
  EXPECT_TRUE(all_equal(large.slice(0, 64), 0));
}

}  // namespace
}  // namespace tasuki::testing::failure_driver_test
