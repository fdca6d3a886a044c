// Each batched job keeps its own error, time limit and cancellation.

#include <stdexcept>

#include "base/failure.hpp"
#include "support/batches.hpp"
#include "support/spy.hpp"

namespace tasuki::testing::batch_failure_test {
namespace {

constexpr options small{.max_streams = 4, .max_jobs_per_stream = 8};

errc code_of_job(const job& ended) {
  return code_of([&] { ended.wait(); });
}

TEST(batched_job, is_cancelled_or_expires_or_inherits_a_failure_alone) {
  test_runtime rt(small);
  const mixer mixing(rt, exactly(100));
  const auto data = make_buffers(rt, 5);
  EXPECT_THROW(rt.with(writes(data[3])).launch([](auto...) { throw std::range_error("x"); }), std::range_error);
  const job good = mixing.submit(data[0], 7);
  const job cancelled = mixing.submit(data[1], 1);
  const job late = mixing.on(data[2]).timeout(1ms).droppable().submit(mixing.kind(word{2}));
  const job tainted = mixing.submit(data[3], 3);
  const job follower = mixing.on(data[4]).after(cancelled).submit(mixing.kind(word{4}));
  EXPECT_TRUE(cancelled.cancel());
  EXPECT_EQ(code_of_job(late), errc::timed_out);
  EXPECT_EQ(code_of_job(follower), errc::dependency_failed);
  EXPECT_EQ(code_of([&] { return data[1].host_read(); }), errc::dependency_failed);
  EXPECT_TRUE(all_equal(data[2], 0));
  rt.shutdown();
  EXPECT_EQ(code_of_job(cancelled), errc::cancelled);
  EXPECT_EQ(code_of_job(tainted), errc::dependency_failed);
  EXPECT_EQ(code_of_job(good), errc{});
  EXPECT_EQ(mixing.batches(), (salt_lists{{7}}));
}

TEST(batched_job, can_be_cancelled_while_its_batch_waits_for_a_stream) {
  test_runtime rt({.max_streams = 1, .max_jobs_per_stream = 1, .dispatchers = 1});
  const gate full;
  const mixer mixing(rt, exactly(2));
  const auto data = make_buffers(rt, 2, 8, placement::mapped);
  rt.with().launch(full.body());
  const job unwanted = mixing.submit(data[0], 1);
  mixing.submit(data[1], 2);
  rt.with().on_host(nothing).wait();  // the one dispatcher has come past the batch
  EXPECT_TRUE(unwanted.cancel());
  full.open();
  EXPECT_TRUE(all_equal(data[1], 2));
  EXPECT_EQ(mixing.batches(), (salt_lists{{2}}));
}

TEST(batched_job, that_the_function_failed_is_left_out_by_per_block) {
  test_runtime rt(small);
  const mixer mixing(rt, exactly(3), [](stream, batch<mix_job> jobs) {
    for (std::size_t i = 0; i != jobs.size(); ++i) {
      if (jobs[i].salt % 2 != 0) jobs.fail(i, std::range_error("odd"));
    }
  });
  for (const auto salts : {std::array<word, 3>{1, 2, 4}, {2, 3, 4}, {1, 3, 5}}) {
    const auto data = make_buffers(rt, 3);
    for (std::size_t i = 0; i != 3; ++i) mixing.submit(data[i], salts.at(i));
    for (std::size_t i = 0; i != 3; ++i) {
      data[i].clear_error();
      EXPECT_TRUE(all_equal(data[i], salts.at(i) % 2 != 0 ? 0 : salts.at(i)));
    }
  }
}

TEST(batched_job, is_failed_alone_by_the_function) {
  test_runtime rt(small);
  const mixer mixing(rt, exactly(2), [](stream, batch<mix_job> jobs) {
    jobs.fail(jobs[0].salt == 13 ? 0 : 1, std::range_error("unlucky\nsalt"));
    EXPECT_EQ(code_of([&] { jobs.fail(2, std::bad_alloc()); }), errc::invalid_argument);
  });
  const auto data = make_buffers(rt, 2);
  const job refused = mixing.on(data[0]).name("thirteen").submit(mixing.kind(word{13}));
  mixing.submit(data[1], 2).wait();
  EXPECT_EQ(code_of_job(refused), errc::job_failed);
  EXPECT_THROW(std::rethrow_exception(error_from([&] { refused.wait(); })->cause()), std::range_error);
  for (const char* part : {"thirteen", "unlucky\n    salt"})
    EXPECT_TRUE(contains(text_of([&] { refused.wait(); }), part));
  EXPECT_EQ(code_of([&] { return data[0].host_read(); }), errc::dependency_failed);
  EXPECT_TRUE(all_equal(data[1], 2));
}

TEST(batched_job, is_failed_with_an_exception_that_the_function_caught) {
  test_runtime rt(small);
  const mixer mixing(rt, {}, [](stream, batch<mix_job> jobs) {
    EXPECT_EQ(code_of([&] { jobs.fail(0, std::exception_ptr()); }), errc::invalid_argument);
    jobs.fail(0, std::length_error("replaced"));
    try {
      if (jobs[0].salt == 1) throw std::range_error("caught");
      throw jobs[0].salt;
    } catch (...) {
      jobs.fail(0, std::current_exception());
    }
  });
  const auto data = make_buffers(rt, 3);
  EXPECT_TRUE(contains(text_of([&] { mixing.submit(data[0], 1).wait(); }), "caught"));
  EXPECT_THROW(mixing.on(data[1]).launch(mixing.kind(word{1})), std::range_error);
  EXPECT_THROW(mixing.on(data[2]).launch(mixing.kind(word{2})), word);
}

TEST(batched_job, fails_with_its_batch_when_the_function_throws) {
  test_runtime rt(small);
  const mixer mixing(rt, exactly(2), [&](stream, batch<mix_job> jobs) {
    EXPECT_EQ(code_of([&] { rt.with().launch(nothing); }), errc::unsupported) << "it is a body";
    if (jobs[0].salt == 0) throw std::range_error("no model");
  });
  const auto data = make_buffers(rt, 4);
  for (const job& each : {mixing.submit(data[0], 0), mixing.submit(data[1], 0)}) {
    const auto thrown = error_from([&] { each.wait(); });
    ASSERT_TRUE(thrown);
    EXPECT_EQ(thrown->code(), errc::job_failed);
    EXPECT_THROW(std::rethrow_exception(thrown->cause()), std::range_error);
    EXPECT_TRUE(contains(thrown->what(), "mixer"));
  }
  mixing.submit(data[2], 5);
  mixing.submit(data[3], 5);
  EXPECT_TRUE(all_equal(data[3], 5));
}

TEST(batched_job, loses_no_data_to_a_copy_that_the_driver_refuses) {
  for (const int refused : {1, 2}) {  // the uploads, and then the downloads
    spied_runtime rt(small);
    const mixer mixing(*rt, exactly(2));
    const auto data = make_buffers(*rt, 3);
    for (const auto& each : data) assign(each, 4);
    rt.before_calls([refused, copies = std::make_shared<std::atomic<int>>()](operation call) {
      if (call == operation::copy && ++*copies == refused) throw detail::failure(errc::job_failed, "refused");
    });
    const job first = rt->with(writes(data[0]), reads(data[2])).submit(mixing.kind(word{1}));
    rt->with(writes(data[1]), reads(data[2])).submit(mixing.kind(word{1}));
    EXPECT_EQ(code_of_job(first), refused == 1 ? errc::job_failed : errc{});
    if (refused == 1) {
      EXPECT_TRUE(contains(text_of([&] { first.wait(); }), "mixer"));
    } else {
      EXPECT_TRUE(all_equal(data[0], 17));
    }
    rt->with(overwrites(data[0]), reads(data[2])).launch(copy);
    EXPECT_TRUE(all_equal(data[0], 4));
  }
}

TEST(batched_job, ends_with_the_device_wherever_it_is) {
  TASUKI_EXPECT_IN_CHILD(([] {
    test_runtime rt(small);
    const gate before_fault;
    const mixer mixing(rt, exactly(2), [&](stream s, batch<mix_job>) {
      before_fault.hold(s);
      fault(s);
    });
    const auto data = make_buffers(rt, 3);
    const std::vector<job> jobs{mixing.submit(data[0], 0), mixing.submit(data[1], 1),
                                mixing.submit(data[2], 2)};
    EXPECT_TRUE(eventually([&] { return rt.stats().jobs_in_flight == 2; }));
    before_fault.open();
    for (const job& each : jobs) EXPECT_EQ(code_of_job(each), errc::device_lost);
    EXPECT_EQ(rt.health().jobs_in_flight.size(), 2U);
  }));
}

TEST(batched_job, counts_against_the_queue_and_in_deadlocks) {
  test_runtime rt({.max_pending_jobs = 1, .max_streams = 4});
  const mixer mixing(rt);
  const auto data = make_buffers(rt, 2);
  auto held = data[0].host_write();
  const job blocked = mixing.submit(data[0], 1);
  const auto again = mixing.kind(word{2});
  EXPECT_EQ(mixing.on(data[1]).try_submit(again).error(), errc::overloaded);
  EXPECT_EQ(code_of_job(blocked), errc::would_deadlock);
  held.release();
  mixing.on(data[1]).submit(again);
  EXPECT_TRUE(all_equal(data[1], 2));
}

TEST(batch_kind, refuses_bad_options_and_foreign_handles) {
  test_runtime rt(small);
  test_runtime other(small);
  for (const batch_options& bad : {batch_options{.max_size = 0}, batch_options{.max_size = 65'537},
                                   batch_options{.max_delay = -1us}, batch_options{.max_delay = 2h}}) {
    EXPECT_EQ(code_of([&] { return mixer(rt, bad); }), errc::invalid_argument);
  }
  for (const unsigned threads : {0U, 1025U})
    EXPECT_EQ(code_of([&] { return per_block(nothing, threads); }), errc::invalid_argument);
  const mixer mixing(rt);
  const auto data = rt.make_buffer<word>(8);
  EXPECT_TRUE(
      contains(text_of([&] { mixing.on(data).submit(mixer(other).kind(word{1})); }), "another runtime"));
  EXPECT_EQ(code_of([&] { return mixing.on(data).try_submit(batch_kind<mix_job>()(word{1})); }),
            errc::invalid_argument);
  EXPECT_TRUE(all_equal(data, 0));
}

TEST(batch_kind, lasts_as_long_as_a_handle_or_an_unfinished_job) {
  const auto captured = std::make_shared<int>();
  std::optional<mixer> outliving;
  {
    test_runtime rt(small);
    const auto data = rt.make_buffer<word>(8);
    auto held = data.host_write();
    const job kept = mixer(rt, {}, [captured](auto...) {}).submit(data, 3);
    EXPECT_EQ(captured.use_count(), 2);
    held.release();
    EXPECT_TRUE(all_equal(data, 3));
    EXPECT_TRUE(eventually([&] { return captured.use_count() == 1; }));
    outliving.emplace(rt, batch_options{}, [captured](auto...) {});
  }
  outliving.reset();
  EXPECT_EQ(captured.use_count(), 1);
}

}  // namespace
}  // namespace tasuki::testing::batch_failure_test
