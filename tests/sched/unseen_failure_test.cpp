// Failures that nobody can still ask about.

#include <cstdlib>
#include <mutex>
#include <stdexcept>
#include <tasuki/completion_queue.hpp>

#include "support/batches.hpp"
#include "support/spy.hpp"

namespace tasuki::testing::unseen_failure_test {
namespace {

constexpr options small{.max_streams = 5, .max_jobs_per_stream = 8};
constexpr auto throws = [](auto&&...) { throw std::range_error("two\nlines"); };

class unseen : public ::testing::Test {
 protected:
  unseen() {
    rt_.on_unseen_failure([this](const error& why) {
      const std::lock_guard lock(guard_);
      reported_.push_back(why);
    });
  }

  std::vector<error> after_shutdown() {
    rt_.shutdown();
    const std::lock_guard lock(guard_);
    return reported_;
  }

  job failed_job() {
    job made = rt_.with().submit(throws);
    EXPECT_TRUE(eventually([&] { return made.done(); }));
    return made;
  }

  std::mutex guard_;
  std::vector<error> reported_;
  test_runtime rt_{small};
};

TEST_F(unseen, a_dropped_job_is_reported_once_with_its_name_and_exception) {
  rt_.with().name("careless").submit(throws);
  const auto all = after_shutdown();
  ASSERT_EQ(all.size(), 1U);
  EXPECT_EQ(all[0].code(), errc::job_failed);
  EXPECT_TRUE(contains(all[0].what(), "\"careless\""));
  EXPECT_THROW(std::rethrow_exception(all[0].cause()), std::range_error);
}

TEST_F(unseen, every_queued_verb_is_covered_and_so_is_a_failure_that_follows) {
  const auto data = make_buffers(rt_, 2);
  const mixer batched(rt_, {}, throws);
  rt_.with().on_host(throws);
  rt_.with(reads(data[0])).lease_then(throws);
  batched.submit(data[1], 1);
  rt_.with(reads(data[1])).submit(nothing);
  const auto all = after_shutdown();
  EXPECT_EQ(all.size(), 4U);
  EXPECT_EQ(std::ranges::count(all, make_error_code(errc::dependency_failed), &error::code), 1);
}

TEST_F(unseen, a_job_is_reported_only_when_its_last_handle_has_gone) {
  job first = failed_job();
  job second = first;
  first = {};
  EXPECT_TRUE(after_shutdown().empty());
  second = {};
  EXPECT_EQ(after_shutdown().size(), 1U);
}

TEST_F(unseen, an_error_that_was_read_or_thrown_is_not_reported) {
  EXPECT_THROW(failed_job().wait(), error);
  EXPECT_EQ(failed_job().status(), errc::job_failed);
  EXPECT_TRUE(failed_job().exception());
  rt_.with().submit(throws).then(nothing);
  EXPECT_THROW(rt_.with().launch(throws), std::range_error);
  EXPECT_TRUE(after_shutdown().empty());
}

TEST_F(unseen, asking_too_early_does_not_count_as_reading) {
  const auto data = rt_.make_buffer<word>(1);
  {
    const auto held = data.host_write();
    const job later = rt_.with(reads(data)).submit(throws);
    EXPECT_EQ(later.status(), errc::pending);
    EXPECT_FALSE(later.wait_for(0ms));
  }
  EXPECT_EQ(after_shutdown().size(), 1U);
}

TEST_F(unseen, expiry_and_cancellation_are_not_reported) {
  const auto data = make_buffers(rt_, 2);
  const auto held = data[0].host_write();
  rt_.with(reads(data[0])).timeout(0ms).submit(nothing);
  EXPECT_TRUE(rt_.with(reads(data[0])).on_host(nothing).cancel());
  rt_.with(overwrites(data[1])).timeout(1ms).submit_copy_from(data[0]);
  EXPECT_TRUE(after_shutdown().empty());
}

TEST_F(unseen, a_copy_between_buffers_counts_as_one_job) {
  const auto data = make_buffers(rt_, 2);
  EXPECT_THROW(rt_.with(writes(data[0])).launch(throws), std::range_error);
  rt_.with(overwrites(data[1])).submit_copy_from(data[0]);
  EXPECT_EQ(after_shutdown().size(), 1U);
}

TEST_F(unseen, a_callback_that_throws_is_reported) {
  static word memory = 0;
  rt_.with().submit(nothing).then(throws);
  if (!on_gpu()) static_cast<void>(rt_.adopt(&memory, 1, nullptr, {.on_release = [] { throws(); }}));
  const auto all = after_shutdown();
  ASSERT_EQ(all.size(), on_gpu() ? 1U : 2U);
  EXPECT_TRUE(contains(all[0].what(), "a callback threw"));
  EXPECT_THROW(std::rethrow_exception(all[0].cause()), std::range_error);
}

TEST_F(unseen, a_completion_queue_reads_only_what_is_drained) {
  {
    completion_queue ended;
    ended.watch(failed_job(), 1);
    ASSERT_TRUE(eventually([&] { return !ended.drain().empty(); }));
    ended.watch(failed_job(), 2);
  }
  EXPECT_EQ(after_shutdown().size(), 1U);
}

TEST_F(unseen, many_threads_lose_and_repeat_no_report) {
  on_threads(4, [&](std::size_t) {
    for (int i = 0; i != 200; ++i) {
      const job kept = rt_.with().submit(throws);
      if (i % 2 == 0) rt_.with().submit([kept](stream) {});  // the last handle goes on another thread
    }
  });
  EXPECT_EQ(after_shutdown().size(), 800U);
}

TEST_F(unseen, a_null_handler_is_refused) {
  EXPECT_EQ(code_of([&] { rt_.on_unseen_failure(std::function<void(const error&)>()); }),
            errc::invalid_argument);
}

TEST(unseen_on_a_lost_device, a_dropped_launch_is_reported) {
  std::atomic<int> lost{0};
  spied_runtime rt(small);
  rt->on_unseen_failure([&](const error& why) { lost += why.code() == errc::device_lost ? 1 : 100; });
  rt.fail_every(operation::query, errc::device_lost);
  rt->with().launch(nothing);
  rt->shutdown();
  EXPECT_EQ(lost, 1);
}

std::string printed_by(const std::function<void()>& scenario) {
  ::testing::internal::CaptureStderr();
  scenario();
  return ::testing::internal::GetCapturedStderr();
}

TEST(unseen_by_default, is_one_line_even_after_the_runtime_or_a_handler_that_throws) {
  for (const int variant : {0, 1, 2}) {
    const std::string text = printed_by([&] {
      job kept;
      test_runtime rt(small);
      if (variant != 0) rt.on_unseen_failure(throws);
      kept = rt.with().submit(throws);
      if (variant != 2) kept = {};
    });
    EXPECT_TRUE(text.starts_with("tasuki: unseen failure: job failed: ")) << text;
    EXPECT_EQ(std::ranges::count(text, '\n'), 1) << text;
  }
}

TEST(unseen_by_default, is_printed_at_exit_if_no_worker_got_to_it) {
  const auto program = [] {
    static test_runtime rt(small);
    job failed = rt.with().submit(throws);
    EXPECT_TRUE(eventually([&] { return failed.done(); }));
    failed = {};
    std::exit(0);  // NOLINT(concurrency-mt-unsafe)
  };
  EXPECT_EXIT(program(), ::testing::ExitedWithCode(0), "tasuki: unseen failure: job failed");
}

TEST(unseen_by_default, a_flood_is_cut_short_and_counted) {
  const auto start = std::chrono::steady_clock::now();
  const std::string text = printed_by([] {
    test_runtime rt(small);
    for (int i = 0; i != 1000; ++i) rt.with().submit(throws);
  });
  const auto seconds = (std::chrono::steady_clock::now() - start) / 1s;
  EXPECT_LE(std::ranges::count(text, '\n'), 2 * (11 + seconds));
  EXPECT_TRUE(contains(text, "more unseen failures were not printed"));
}

}  // namespace
}  // namespace tasuki::testing::unseen_failure_test
