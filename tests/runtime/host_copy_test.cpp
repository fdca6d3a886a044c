// Copies to and from ordinary memory, between runtimes, and ahead of need.

#include <future>
#include <numeric>

#include "base/failure.hpp"
#include "support/spy.hpp"
#include "support/support.hpp"

namespace tasuki::testing::host_copy_test {
namespace {

constexpr options small{.max_streams = 4, .max_jobs_per_stream = 8};
constexpr options little_pinned{.max_streams = 4, .max_pinned_bytes = 64 << 10};

std::vector<word> counting_from(word first, std::size_t count) {
  std::vector<word> made(count);
  std::iota(made.begin(), made.end(), first);
  return made;
}

class host_copy : public ::testing::TestWithParam<placement> {};

TEST_P(host_copy, goes_there_and_back_at_any_length) {
  for (const bool check : {false, true}) {
    test_runtime rt({.max_streams = 4, .max_pinned_bytes = 1 << 20, .check = check});
    for (const std::size_t count : {0U, 1U, 65'536U, 65'537U, 98'304U, 200'001U}) {  // a chunk has 32,768
      const auto data = rt.make_buffer<word>(count + 2, {.placement = GetParam()});
      rt.with(overwrites(data.slice(1, count))).copy_from(counting_from(5, count));
      rt.with(writes(data)).launch([](stream s, words to) { add(s, to, 1); });
      std::vector<word> back(count + 2);
      rt.with(reads(data)).copy_to(back);
      std::vector<word> expected = counting_from(5, count + 2);
      expected.front() = expected.back() = 1;
      ASSERT_TRUE(back == expected) << count;
    }
  }
}

TEST_P(host_copy, between_runtimes_keeps_its_place_in_both_orders) {
  test_runtime first(small);
  test_runtime second(small);
  const gate slow;
  const auto from = first.make_buffer<word>(500, {.placement = GetParam()});
  const auto to = second.make_buffer<word>(500, {.placement = GetParam()});
  first.with(overwrites(from)).launch([&](stream s, words all) {
    slow.hold(s);
    fill(s, all, 4);
  });
  const job copied = second.with(overwrites(to)).submit_copy_from(from);
  first.with(writes(from)).submit([](stream s, words all) { add(s, all, 100); });
  second.with(writes(to)).submit([](stream s, words all) { add(s, all, 1); });
  EXPECT_FALSE(copied.done());
  slow.open();
  EXPECT_TRUE(all_equal(to, 5));
  EXPECT_TRUE(all_equal(from, 104));
}

INSTANTIATE_TEST_SUITE_P(placement, host_copy, all_placements(), placement_name);

TEST(chunked_copy, pins_far_less_than_it_moves) {
  for (const placement where : {placement::mirrored, placement::device}) {
    test_runtime rt(little_pinned);
    const std::vector<word> source = counting_from(0, 1 << 18);
    const auto data = rt.make_buffer<word>(source.size(), {.placement = where});
    rt.with(overwrites(data)).copy_from(source);
    std::vector<word> back(source.size());
    rt.with(reads(data)).copy_to(back);
    EXPECT_TRUE(back == source);
    EXPECT_EQ(rt.stats().pinned.peak, 16U << 10);
    EXPECT_EQ(rt.stats().pinned.used, 0U);
  }
}

TEST(chunked_copy, waits_behind_running_work_within_its_limit_and_holds_up_nobody) {
  test_runtime rt(little_pinned);
  const gate slow;
  const auto data = rt.make_buffer<word>(100'000, {.placement = placement::device});
  rt.with(overwrites(data)).submit([&](stream s, words to) {
    slow.hold(s);
    fill(s, to, 6);
  });
  std::vector<word> back(data.size());
  EXPECT_EQ(code_of([&] { rt.with(reads(data)).timeout(2ms).copy_to(back); }), errc::timed_out);
  auto copying = std::async(std::launch::async, [&] { rt.with(reads(data)).copy_to(back); });
  ASSERT_TRUE(blocked_threads(rt, 1));
  rt.with().launch(nothing).wait();
  slow.open();
  copying.get();
  EXPECT_EQ(std::ranges::count(back, 6U), std::ssize(back));
}

TEST(chunked_copy, keeps_its_limit_when_every_stream_is_busy) {
  test_runtime rt({.max_streams = 1, .max_pinned_bytes = 64 << 10});
  const gate unrelated;
  const auto data = rt.make_buffer<word>(100'000, {.placement = placement::device});
  std::vector<word> back(data.size(), 1);
  rt.with().launch(unrelated.body());
  EXPECT_EQ(code_of([&] { rt.with(reads(data)).timeout(2ms).copy_to(back); }), errc::timed_out);
  unrelated.open();
  rt.with(reads(data)).copy_to(back);
  EXPECT_EQ(std::ranges::count(back, 0U), std::ssize(back));
}

TEST(chunked_copy, is_one_turn_and_marks_the_buffer_if_it_breaks_off) {
  spied_runtime rt(little_pinned);
  const auto data = rt->make_buffer<word>(100'000, {.placement = placement::device});
  const gate midway;
  rt.before_calls([&, copies = std::make_shared<std::atomic<int>>()](operation call) {
    if (call != operation::copy || ++*copies != 3) return;
    midway.hold_this_thread();
    throw detail::failure(errc::job_failed, "refused");
  });
  auto loading = std::async(std::launch::async, [&] {
    return code_of([&] { rt->with(overwrites(data)).copy_from(counting_from(0, data.size())); });
  });
  ASSERT_TRUE(midway.reached());
  EXPECT_EQ(rt->with(reads(data)).try_launch(nothing).error(), errc::busy);
  midway.open();
  EXPECT_EQ(loading.get(), errc::job_failed);
  std::vector<word> back(data.size());
  EXPECT_EQ(code_of([&] { rt->with(reads(data)).copy_to(back); }), errc::dependency_failed);
}

TEST(copy_verbs, refuse_other_sizes_and_empty_handles) {
  test_runtime rt(small);
  const auto data = rt.make_buffer<word>(4);
  std::vector<word> three(3);
  EXPECT_TRUE(contains(text_of([&] { rt.with(overwrites(data)).copy_from(three); }), "16 bytes"));
  EXPECT_EQ(code_of([&] { rt.with(reads(data)).copy_to(three); }), errc::invalid_argument);
  EXPECT_EQ(code_of([&] { rt.with(reads(buffer<word>())).copy_to({}); }), errc::invalid_argument);
  EXPECT_EQ(code_of([&] { rt.with(overwrites(data)).submit_copy_from(data.slice(0, 3)); }),
            errc::invalid_argument);
  EXPECT_EQ(code_of([&] { rt.with(overwrites(data.slice(0, 0))).submit_copy_from(buffer<word>()); }),
            errc::invalid_argument);
  EXPECT_TRUE(all_equal(data, 0));
}

TEST(copy_between_runtimes, carries_failures_and_never_deadlocks_in_both_directions) {
  std::array<test_runtime, 2> sides{test_runtime(small), test_runtime(small)};
  const std::array data{sides[0].make_buffer<word>(64), sides[1].make_buffer<word>(64)};
  for (const auto& each : data) assign(each, 3);
  on_threads(2, [&](std::size_t side) {
    for (int i = 0; i != 200; ++i)
      sides.at(side).with(overwrites(data.at(side))).submit_copy_from(data.at(1 - side));
    EXPECT_TRUE(all_equal(data.at(side), 3));
  });
  sides[0].with(writes(data[0])).on_host([](auto) { throw std::bad_alloc(); });
  sides[1].with(overwrites(data[1])).submit_copy_from(data[0]);
  EXPECT_EQ(code_of([&] { return data[1].host_read(); }), errc::dependency_failed);
}

TEST(copy_between_runtimes, is_cancelled_on_both_and_goes_by_its_name) {
  test_runtime first(small);
  test_runtime second(small);
  const auto from = first.make_buffer<word>(8);
  const auto held = from.host_write();
  const job copying = second.with(overwrites(second.make_buffer<word>(8))).submit_copy_from(from);
  EXPECT_TRUE(copying.cancel());
  EXPECT_TRUE(eventually([&] { return first.stats().jobs_cancelled == 1; }));
  EXPECT_TRUE(contains(text_of([&] { copying.wait(); }), "(submit_copy_from at "));
  std::array<word, 8> out{};
  EXPECT_TRUE(contains(text_of([&] { first.with(reads(from)).copy_to(out); }), "would deadlock: copy_to at "));
}

TEST(copy_between_runtimes, that_expires_spares_only_a_target_that_it_writes_and_may_drop) {
  test_runtime rt(small);
  const auto from = rt.make_buffer<word>(8);
  const auto to = rt.make_buffer<word>(8);
  assign(to, 4);
  auto held = from.host_write();
  const auto expire = [&](auto call) {
    return code_of([&] { call.timeout(1ms).submit_copy_from(from).wait(); });
  };
  EXPECT_EQ(expire(rt.with(writes(to)).droppable()), errc::timed_out);
  EXPECT_TRUE(all_equal(to, 4));
  EXPECT_EQ(expire(rt.with(overwrites(to)).droppable()), errc::timed_out);
  EXPECT_EQ(code_of([&] { return to.host_read(); }), errc::dependency_failed);
  to.clear_error();
  std::ranges::fill(held, 9);
  held.release();
  rt.with(writes(to)).droppable().submit_copy_from(from);
  EXPECT_TRUE(all_equal(to, 9));
}

TEST(prefetch, leaves_the_next_use_nothing_to_copy_and_changes_nothing) {
  test_runtime rt(small);
  const auto data = rt.make_buffer<word>(100);
  assign(data, 2);
  rt.with(overwrites(data)).prefetch_to_device().wait();
  EXPECT_EQ(rt.stats().uploads, 1U);
  rt.with(writes(data)).launch([](stream s, words to) { add(s, to, 1); });
  rt.with(reads(data)).prefetch_to_host().wait();
  EXPECT_TRUE(rt.with(reads(data)).try_lease());
  EXPECT_TRUE(all_equal(data, 3));
  EXPECT_EQ(rt.stats().uploads + rt.stats().downloads, 2U);
}

}  // namespace
}  // namespace tasuki::testing::host_copy_test
