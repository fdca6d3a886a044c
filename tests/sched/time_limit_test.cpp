// Every wait has a timed form that says what it waited for, and queued jobs expire by themselves.

#include <pthread.h>

#include <algorithm>
#include <future>

#include "support/support.hpp"
#include "sync/parallel.hpp"

namespace tasuki::testing::time_limit_test {
namespace {

using std::chrono::steady_clock;

constexpr options small{.max_streams = 4, .max_jobs_per_stream = 8};
constexpr auto limit = 10ms;

/// Checks that `call` times out, no sooner than `limit`, with each of `parts` in its text.
void expect_timeout(const std::function<void()>& call, const std::vector<std::string>& parts) {
  const auto start = steady_clock::now();
  const std::optional<error> thrown = error_from(call);
  EXPECT_GE(steady_clock::now() - start, limit);
  ASSERT_TRUE(thrown);
  EXPECT_EQ(thrown->code(), errc::timed_out) << thrown->what();
  for (const std::string& part : parts) EXPECT_TRUE(contains(thrown->what(), part));
}

TEST(time_limit, every_verb_names_the_lease_that_holds_the_buffer) {
  test_runtime rt(small);
  const auto data = rt.make_buffer<word>(8, {.name = "frame"});
  const gate stuck;
  const int line = __LINE__ + 3;
  const std::jthread client([&] {
    pthread_setname_np(pthread_self(), "client");
    const auto held = data.host_write();
    stuck.hold_this_thread();
  });
  ASSERT_TRUE(stuck.reached());
  const std::vector<std::string> holder{"\"frame\"", "write lease", "\"client\"",
                                        "time_limit_test.cpp:" + std::to_string(line)};
  const auto timed = rt.with(reads(data)).timeout(limit);
  expect_timeout([&] { return timed.lease(); }, holder);
  expect_timeout([&] { timed.launch(nothing); }, holder);
  expect_timeout([&] { timed.submit(nothing).wait(); }, holder);
  expect_timeout([&] { timed.on_host(nothing).wait(); }, holder);
  EXPECT_FALSE(contains(text_of([&] { timed.launch(nothing); }), ", behind "));
  stuck.open();
}

TEST(time_limit, a_read_behind_reads_names_the_write_that_waits_between) {
  test_runtime rt(small);
  const auto data = rt.make_buffer<word>(8);
  std::array<host_lease<const word>, 6> readers;  // more than an error lists
  for (auto& each : readers) each = data.host_read().detach();
  const auto first = text_of([&] { rt.with(writes(data)).timeout(limit).launch(nothing); });
  EXPECT_TRUE(contains(first, "held by a detached read lease"));
  EXPECT_FALSE(contains(first, "behind"));

  rt.with(writes(data)).name("between").submit(nothing);
  expect_timeout([&] { rt.with(reads(data)).timeout(limit).launch(nothing); },
                 {"held by a detached read lease", ", behind job #", "\"between\""});
}

TEST(time_limit, a_wait_for_the_device_names_the_job_that_runs) {
  for (const placement where : {placement::mirrored, placement::device, placement::mapped}) {
    test_runtime rt(small);
    const auto data = rt.make_buffer<word>(8, {"frame", where});
    const gate kernel;
    rt.with(writes(data)).name("slow").launch(kernel.body());
    auto timed = rt.with(reads(data)).timeout(limit);
    expect_timeout([&] { return timed.lease(); }, {"\"frame\"", "\"slow\""});
    expect_timeout([&] { timed.when_ready().launch(nothing); }, {"\"frame\"", "\"slow\""});
  }
}

TEST(time_limit, a_wait_for_an_earlier_job_names_it) {
  test_runtime rt(small);
  const auto data = rt.make_buffer<word>(8);
  const auto held = data.host_write().detach();
  const job earlier = rt.with(reads(data)).name("earlier").submit(nothing);
  expect_timeout([&] { rt.with().after(earlier).timeout(limit).launch(nothing); }, {"\"earlier\""});
}

TEST(time_limit, bounds_the_waits_for_room_a_stream_and_memory) {
  test_runtime rt(
      {.max_pending_jobs = 1, .max_streams = 4, .max_jobs_per_stream = 1, .max_device_bytes = 1 << 20});
  const auto allocate = [&] {
    return rt.make_buffer<std::byte>(768 << 10, {.placement = placement::device, .timeout = limit});
  };
  const gate kernel;
  const job slow = rt.with(writes(allocate())).name("slow").launch(kernel.body());
  rt.with().after(slow).on_host(nothing);
  expect_timeout([&] { rt.with().timeout(limit).submit(nothing); }, {"room"});
  expect_timeout([&] { rt.with().timeout(limit).on_host(nothing); }, {"room"});
  expect_timeout([&] { rt.with().timeout(limit).launch(nothing); }, {"\"slow\""});
  expect_timeout(allocate, {"memory", "786432", "1048576"});
}

TEST(time_limit, a_wait_for_a_stream_names_the_job_whose_copy_has_not_ended) {
  test_runtime rt({.max_streams = 4, .max_jobs_per_stream = 1});
  const auto data = rt.make_buffer<word>(8);
  const gate kernel;
  std::optional<stream> own;
  rt.with().launch([&](stream s) { own = s; }).wait();
  kernel.hold(*own);  // in no job, so that the copy is the oldest thing on the stream
  ASSERT_TRUE(kernel.reached());
  rt.with(writes(data)).name("next").launch(nothing);
  expect_timeout([&] { rt.with().timeout(limit).launch(nothing); }, {"a copy ahead of", "\"next\""});
}

TEST(time_limit, a_wait_for_a_stream_names_the_job_behind_two_copies) {
  test_runtime rt({.max_streams = 4, .max_jobs_per_stream = 2});
  const auto staged = rt.make_buffer<word>(8, {.placement = placement::device});
  const auto uploaded = rt.make_buffer<word>(8);
  uploaded.host_write()[0] = 1;
  auto lease = staged.host_write();
  std::optional<stream> own;
  rt.with().launch([&](stream s) { own = s; }).wait();
  const gate kernel;
  kernel.body()(*own);  // outside any job, so that the oldest thing on the stream is the lease's copy
  lease.release();
  rt.with(writes(uploaded)).name("next").launch(nothing);
  expect_timeout([&] { rt.with().timeout(limit).launch(nothing); }, {"a copy ahead of", "\"next\""});
}

TEST(time_limit, wait_for_gives_false_and_leaves_the_job_alone) {
  test_runtime rt(small);
  const gate kernel;
  const job slow = rt.with().submit(kernel.body());
  EXPECT_FALSE(slow.wait_for(-1s));
  const auto start = steady_clock::now();
  EXPECT_FALSE(slow.wait_for(limit));
  EXPECT_GE(steady_clock::now() - start, limit);
  EXPECT_EQ(slow.status(), errc::pending);
  kernel.open();
  EXPECT_TRUE(slow.wait_for(std::chrono::hours::max()));
  EXPECT_TRUE(slow.wait_for(0s));
}

TEST(time_limit, a_deadline_may_be_on_any_clock_and_the_earlier_limit_counts) {
  test_runtime rt(small);
  const auto data = rt.make_buffer<word>(8);
  const auto held = data.host_write().detach();
  const auto read = [&] { return rt.with(reads(data)); };
  expect_timeout([&] { return read().deadline(steady_clock::now() + limit).timeout(1h).lease(); }, {});
  expect_timeout([&] { return read().deadline(steady_clock::now() + 1h).timeout(limit).lease(); }, {});
  expect_timeout([&] { return read().deadline(std::chrono::system_clock::now() + 2 * limit).lease(); }, {});
  EXPECT_EQ(code_of([&] { return read().deadline(steady_clock::time_point::min()).lease(); }), errc::timed_out);
  EXPECT_EQ(code_of([&] { return read().timeout(std::chrono::hours::min()).lease(); }), errc::timed_out);
}

TEST(time_limit, the_longest_limits_do_not_overflow) {
  test_runtime rt(small);
  const auto data = rt.make_buffer<word>(8);
  auto held = data.host_write();
  const auto patient =
      rt.with(reads(data)).timeout(std::chrono::hours::max()).deadline(steady_clock::time_point::max());
  const job queued = patient.submit(nothing);
  auto leased = std::async(std::launch::async, code_of, [&] { return patient.lease(); });
  EXPECT_TRUE(blocked_threads(rt, 1));
  held.release();
  EXPECT_EQ(leased.get(), errc{});
  EXPECT_NO_THROW(queued.wait());
}

TEST(time_limit, a_call_that_times_out_marks_nothing_and_gives_up_its_places) {
  test_runtime rt(small);
  const auto busy_one = rt.make_buffer<word>(8);
  const auto free_one = rt.make_buffer<word>(8);
  assign(free_one, 3);
  auto held = busy_one.host_read().detach();
  const auto both = rt.with(overwrites(free_one), writes(busy_one)).timeout(1ms);
  EXPECT_EQ(code_of([&] { both.launch(nothing); }), errc::timed_out);
  EXPECT_EQ(code_of([&] { return both.lease(); }), errc::timed_out);
  EXPECT_TRUE(rt.with(writes(free_one), reads(busy_one)).try_lease());
  EXPECT_TRUE(all_equal(free_one, 3));
}

TEST(time_limit, a_copy_survives_the_lease_that_started_it) {
  for (const placement where : {placement::mirrored, placement::device}) {
    test_runtime rt(small);
    const auto data = rt.make_buffer<word>(5000, {.placement = where});
    const gate kernel;
    rt.with(overwrites(data)).launch([&](stream s, words to) {
      kernel.hold(s);
      fill(s, to, 9);
    });
    for (int i = 0; i != 3; ++i) {
      EXPECT_EQ(code_of([&] { return rt.with(reads(data)).timeout(1ms).lease(); }), errc::timed_out);
    }
    kernel.open();
    EXPECT_TRUE(all_equal(data, 9));
    EXPECT_EQ(rt.stats().downloads, 1);
  }
}

TEST(time_limit, a_queued_job_expires_with_nobody_waiting) {
  std::promise<std::error_code> told;
  test_runtime rt(small);
  const auto in = rt.make_buffer<word>(8);
  const auto out = rt.make_buffer<word>(8);
  const auto held = in.host_write();
  const job patient = rt.with(reads(in)).timeout(1h).submit(nothing);
  const auto start = steady_clock::now();
  rt.with(reads(in), writes(out)).timeout(limit).submit(nothing).then([&](auto code) { told.set_value(code); });
  EXPECT_EQ(told.get_future().get(), errc::timed_out);
  EXPECT_GE(steady_clock::now() - start, limit);
  EXPECT_EQ(patient.status(), errc::pending);
  EXPECT_EQ(code_of([&] { return out.host_read(); }), errc::dependency_failed);
}

TEST(time_limit, expiry_and_completion_need_no_free_worker_or_dispatcher) {
  std::atomic<std::size_t> occupied{0};
  test_runtime rt({.max_streams = 4, .max_jobs_per_stream = 8, .dispatchers = 1});
  const auto data = rt.make_buffer<word>(5000);
  const gate stuck;
  const auto occupy = [&](auto...) {
    ++occupied;
    stuck.hold_this_thread();
  };
  for (std::size_t i = 0; i != detail::parallel::workers(); ++i) rt.with().on_host(occupy);
  rt.with().submit(occupy);
  EXPECT_TRUE(eventually([&] { return occupied == detail::parallel::workers() + 1; }));

  const auto never = [owned = std::make_shared<int>()](auto...) { ADD_FAILURE() << "an expired job ran"; };
  expect_timeout([&] { rt.with().timeout(limit).on_host(never).wait(); }, {});
  expect_timeout([&] { rt.with().timeout(limit).submit(never).wait(); }, {});
  rt.with(overwrites(data)).launch([](stream s, words to) { fill(s, to, 2); }).wait();
  EXPECT_TRUE(all_equal(data, 2));
  stuck.open();
  rt.shutdown();
}

TEST(time_limit, a_job_whose_deadline_has_passed_never_runs) {
  test_runtime rt(small);
  const auto late = rt.with().deadline(steady_clock::now() - 1s);
  const auto never = [](auto...) { ADD_FAILURE() << "an expired job ran"; };
  EXPECT_EQ(code_of([&] { late.submit(never).wait(); }), errc::timed_out);
  EXPECT_EQ(code_of([&] { late.on_host(never).wait(); }), errc::timed_out);
}

TEST(time_limit, a_job_either_runs_to_its_end_or_expires_without_running) {
  constexpr std::size_t count = 300;
  std::array<std::atomic<bool>, count> ran{};
  test_runtime rt(small);
  std::size_t succeeded = 0;
  // The limits follow the time that a job takes to be entered, so that many are close calls.
  std::chrono::nanoseconds allowed = 0ns;
  for (std::size_t i = 0; i != count; ++i) {
    const auto timed = rt.with().timeout(allowed);
    const auto outlast = [&, i, allowed](auto...) {
      ran[i] = true;
      std::this_thread::sleep_for(2 * allowed);
    };
    const errc code = code_of([&] { (i % 2 == 0 ? timed.submit(outlast) : timed.on_host(outlast)).wait(); });
    ASSERT_EQ(code, ran[i] ? errc{} : errc::timed_out);
    succeeded += ran[i] ? 1U : 0U;
    allowed = ran[i] ? allowed / 2 : (allowed * 2) + 1us;
  }
  rt.shutdown();
  EXPECT_GT(succeeded, 0);
  EXPECT_EQ(std::count(ran.begin(), ran.end(), true), succeeded);
  EXPECT_EQ(rt.stats().jobs_timed_out, count - succeeded);
}

TEST(time_limit, work_on_the_device_outlives_its_limit) {
  test_runtime rt(small);
  const gate kernel;
  const job slow = rt.with().timeout(1ms).launch(kernel.body());
  EXPECT_FALSE(slow.wait_for(limit));
  kernel.open();
  EXPECT_NO_THROW(slow.wait());
}

TEST(time_limit, a_pipeline_sheds_late_frames_and_keeps_its_state) {
  test_runtime rt(small);
  const auto state = rt.make_buffer<word>(100);
  const auto picture = rt.make_buffer<word>(100);
  const auto frame = [&](auto allowed) {
    return rt.with(writes(state), overwrites(picture))
        .when_ready()
        .droppable()
        .timeout(allowed)
        .submit([](stream s, words history, words out) {
          add(s, history, 1);
          copy(s, out, history);
        });
  };
  frame(1h).wait();
  const gate hiccup;
  rt.with(writes(state)).launch(hiccup.body());
  const std::array late{frame(limit), frame(limit), frame(limit)};
  for (const job& each : late) EXPECT_EQ(code_of([&] { each.wait(); }), errc::timed_out);
  EXPECT_EQ(code_of([&] { return picture.host_read(); }), errc::dependency_failed) << "it is a stale frame";

  frame(1h);
  hiccup.open();
  EXPECT_TRUE(all_equal(picture, 2));
  EXPECT_TRUE(all_equal(state, 2));
}

}  // namespace
}  // namespace tasuki::testing::time_limit_test
