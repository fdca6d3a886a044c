// A wait's work does not grow with the jobs that are queued, and a job that has ended gives back its memory
// whatever else is stuck.

#include <algorithm>
#include <limits>
#include <random>

#include "heap/counter.hpp"
#include "support/batches.hpp"
#include "support/stuck_workers.hpp"

namespace tasuki::testing::backlog_heap_test {
namespace {

constexpr options small{.max_streams = 4, .max_jobs_per_stream = 8, .dispatchers = 1, .spin = 0us};

/// The jobs that are alive at once, in the tests of what jobs leave behind.
constexpr std::size_t wave = 100;

/// Whether the heap stays flat over many calls of `run_wave`. Caches of freed blocks take a while to fill, so
/// one flat round is enough. A leak shows in all of them.
::testing::AssertionResult leaves_nothing(const std::function<void()>& run_wave) {
  constexpr int rounds = 5;
  constexpr std::ptrdiff_t jobs_per_round = 1000;
  constexpr std::ptrdiff_t noise_per_job = 32;
  std::ptrdiff_t least = std::numeric_limits<std::ptrdiff_t>::max();
  for (int round = 0; round != rounds; ++round) {
    const std::ptrdiff_t before = live_heap_bytes();
    for (std::size_t i = 0; i != jobs_per_round / wave; ++i) run_wave();
    least = std::min(least, (live_heap_bytes() - before) / jobs_per_round);
  }
  if (least <= noise_per_job) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "each job left " << least << " bytes or more";
}

/// Queues a wave of jobs, each by `queue(index)`.
std::vector<job> queue_wave(const std::function<job(std::size_t)>& queue) {
  std::vector<job> jobs(wave);
  for (std::size_t i = 0; i != wave; ++i) jobs[i] = queue(i);
  return jobs;
}

/// It does not call `wait`, which might tidy up what nobody else would.
void expect_to_expire(const std::vector<job>& jobs) {
  ASSERT_TRUE(eventually([&] { return std::ranges::all_of(jobs, &job::done); }));
  for (const job& each : jobs) ASSERT_EQ(each.status(), errc::timed_out);
}

void cancel_all(const std::vector<job>& jobs) {
  for (const job& each : jobs) ASSERT_TRUE(each.cancel());
}

TEST(heap_counter, sees_what_is_allocated_and_freed) {
  constexpr std::ptrdiff_t bytes = 1 << 20;
  const std::ptrdiff_t live = live_heap_bytes();
  const std::size_t own = bytes_allocated_by_this_thread();
  {
    const std::vector<char> block(bytes);
    EXPECT_GT(live_heap_bytes() - live, bytes / 2);
  }
  EXPECT_LT(live_heap_bytes() - live, bytes / 2);
  EXPECT_GE(bytes_allocated_by_this_thread() - own, std::size_t{bytes});
}

/// Thousands of jobs are stuck, and the test's thread holds a lease that none of them needs.
class behind_a_backlog : public ::testing::Test {
 protected:
  static constexpr std::size_t backlog = 4000;
  /// Less than one pointer for each queued job.
  static constexpr std::size_t few_bytes = backlog * sizeof(void*) / 2;

  behind_a_backlog() {
    for (std::size_t i = 0; i != backlog; ++i) last_ = rt_.with(writes(data_)).submit(nothing);
  }

  static std::size_t bytes_allocated_by(const std::function<void()>& call) {
    const std::size_t before = bytes_allocated_by_this_thread();
    call();
    return bytes_allocated_by_this_thread() - before;
  }

  test_runtime rt_{small};
  buffer<word> data_ = rt_.make_buffer<word>(8, {.placement = placement::mapped});
  host_lease<word> stuck_ = data_.host_write().detach();
  host_lease<word> unrelated_ = rt_.make_buffer<word>(8).host_write();
  job last_;
};

TEST_F(behind_a_backlog, a_wait_for_a_job_does_not_look_through_it) {
  const std::size_t bytes = bytes_allocated_by([&] { EXPECT_FALSE(last_.wait_for(20ms)); });
  EXPECT_LT(bytes, few_bytes);
}

TEST_F(behind_a_backlog, a_wait_for_a_lease_does_not_look_through_it) {
  const auto ask = [&] { return rt_.with(reads(data_)).timeout(20ms).lease(); };
  const std::size_t bytes = bytes_allocated_by([&] { EXPECT_EQ(code_of(ask), errc::timed_out); });
  EXPECT_LT(bytes, few_bytes);
}

TEST(behind_a_full_stream, batches_whose_jobs_are_cancelled_leave_nothing) {
  test_runtime rt(small);
  const mixer kind(rt, {.max_size = 1});
  const auto input = rt.make_buffer<word>(8);
  const auto outputs = make_buffers(rt, wave);
  const gate slow;
  rt.with(writes(input)).submit(slow.body());
  for (std::size_t i = 1; i != small.max_jobs_per_stream; ++i) rt.with(writes(input)).submit(nothing);
  EXPECT_TRUE(leaves_nothing([&] {
    const auto jobs = queue_wave([&](std::size_t i) {
      return rt.with(writes(outputs[i]), reads(input)).droppable().submit(kind.kind(word{1}));
    });
    rt.with().submit(nothing).wait();  // the one dispatcher has then been through them
    rt.with().submit(nothing).wait();
    cancel_all(jobs);
    rt.with().submit(nothing).wait();
  }));
}

TEST(with_stuck_workers, a_job_whose_callable_wait_destroyed_leaves_nothing) {
  test_runtime rt(small);
  const stuck_workers workers;
  const auto submit = [&](std::size_t) { return rt.with().submit([text = std::string(100, 'x')](stream) {}); };
  EXPECT_TRUE(leaves_nothing([&] {
    for (const job& each : queue_wave(submit)) each.wait();
  }));
}

TEST(with_stuck_workers, a_host_job_that_expires_leaves_nothing) {
  test_runtime rt(small);
  const stuck_workers workers;
  const auto queue = [&](std::size_t) { return rt.with().timeout(5ms).on_host(nothing); };
  EXPECT_TRUE(leaves_nothing([&] { expect_to_expire(queue_wave(queue)); }));
}

TEST(with_stuck_workers, a_host_job_that_is_cancelled_leaves_nothing) {
  test_runtime rt(small);
  const stuck_workers workers;
  EXPECT_TRUE(leaves_nothing([&] {
    const std::vector<job> jobs = queue_wave([&](std::size_t) { return rt.with().on_host(nothing); });
    rt.with().submit(nothing).wait();  // the one dispatcher has now passed them all on to the workers
    cancel_all(jobs);
  }));
}

enum class verb : std::uint8_t { submit, on_host, batched };

/// No dispatcher and no worker comes to any job.
class with_all_threads_stuck : public ::testing::TestWithParam<verb> {
 protected:
  with_all_threads_stuck() {
    rt_.with().submit([this](stream) { dispatcher_.hold_this_thread(); });
    EXPECT_TRUE(dispatcher_.reached());
  }

  std::vector<job> queue_with_limit(std::chrono::nanoseconds limit) {
    return queue_wave([&](std::size_t i) {
      const auto call = mixing_.on(data_[i]).droppable().timeout(limit);
      if (GetParam() == verb::batched) return call.submit(mixing_.kind(1U));
      return GetParam() == verb::submit ? call.submit(nothing) : call.on_host(nothing);
    });
  }

 private:
  test_runtime rt_{small};
  mixer mixing_{rt_};
  std::vector<buffer<word>> data_ = make_buffers(rt_, wave, 8, placement::mapped);
  stuck_workers workers_;
  gate dispatcher_;
};

std::string verb_name(const ::testing::TestParamInfo<verb>& used) {
  constexpr std::array names{"submit", "on_host", "batched"};
  return names.at(static_cast<std::size_t>(used.param));
}
INSTANTIATE_TEST_SUITE_P(verbs, with_all_threads_stuck,
                         ::testing::Values(verb::submit, verb::on_host, verb::batched), verb_name);

TEST_P(with_all_threads_stuck, a_job_that_expires_leaves_nothing) {
  EXPECT_TRUE(leaves_nothing([&] { expect_to_expire(queue_with_limit(5ms)); }));
}

TEST_P(with_all_threads_stuck, a_job_that_is_cancelled_leaves_nothing) {
  EXPECT_TRUE(leaves_nothing([&] { cancel_all(queue_with_limit(1h)); }));
}

/// Each job of a wave writes an element of its own. Every other element is left out, so that no two of the
/// ranges touch.
class behind_a_stuck_lease : public ::testing::Test {
 protected:
  std::vector<job> queue_with_limit(std::chrono::nanoseconds limit) {
    return queue_wave(
        [&](std::size_t i) { return rt_.with(writes(data_.slice(2 * i, 1))).timeout(limit).submit(nothing); });
  }

  /// Merging the marks must neither lose nor widen one.
  void expect_exactly_their_marks() {
    stuck_.release();
    for (std::size_t i = 0; i != data_.size(); ++i) {
      EXPECT_EQ(code_of([&] { contents(data_.slice(i, 1)); }), i % 2 == 0 ? errc::dependency_failed : errc{})
          << "element " << i;
    }
  }

 private:
  test_runtime rt_{small};
  buffer<word> data_ = rt_.make_buffer<word>(2 * wave, {.placement = placement::mapped});
  host_lease<word> stuck_ = data_.host_write().detach();
};

TEST_F(behind_a_stuck_lease, jobs_on_many_slices_that_expire_leave_a_mark_per_slice) {
  EXPECT_TRUE(leaves_nothing([&] { expect_to_expire(queue_with_limit(1ms)); }));
  expect_exactly_their_marks();
}

// A test cannot choose the order of expiry without timing it, and a cancelled job leaves the same mark.
TEST_F(behind_a_stuck_lease, jobs_on_many_slices_that_end_newest_first_leave_a_mark_per_slice) {
  EXPECT_TRUE(leaves_nothing([&] {
    std::vector<job> jobs = queue_with_limit(1h);
    std::ranges::reverse(jobs);
    cancel_all(jobs);
  }));
  expect_exactly_their_marks();
}

TEST_F(behind_a_stuck_lease, jobs_on_many_slices_that_end_in_any_order_leave_a_mark_per_slice) {
  std::mt19937 random(21);
  EXPECT_TRUE(leaves_nothing([&] {
    std::vector<job> jobs = queue_with_limit(1h);
    std::ranges::shuffle(jobs, random);
    cancel_all(jobs);
  }));
  expect_exactly_their_marks();
}

}  // namespace
}  // namespace tasuki::testing::backlog_heap_test
