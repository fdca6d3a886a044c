// Parts of one buffer: who waits for whom, and which bytes move.

#include <array>
#include <numeric>

#include "memory/tracked_buffer.hpp"
#include "support/support.hpp"

namespace tasuki::testing::slices_test {
namespace {

class slices : public ::testing::TestWithParam<placement> {
 protected:
  test_runtime rt_{{.max_streams = 16, .max_jobs_per_stream = 16}};
  const buffer<word> all_ = rt_.make_buffer<word>(12, {.name = "arena", .placement = GetParam()});
  const buffer<word> left_ = all_.slice(0, 4);
  const buffer<word> middle_ = all_.slice(4, 4);
  const buffer<word> right_ = all_.slice(8, 4);

  job set(const buffer<word>& part, word value) {
    return rt_.with(overwrites(part)).submit([value](stream s, words to) { fill(s, to, value); });
  }

  /// Writes `value` once the gate opens.
  job set_slowly(const buffer<word>& part, word value, const gate& running) {
    return rt_.with(overwrites(part)).submit([value, hold = running.body()](stream s, words to) {
      hold(s);
      fill(s, to, value);
    });
  }
};

INSTANTIATE_TEST_SUITE_P(placements, slices, all_placements(), placement_name);

TEST_P(slices, go_on_beside_a_kernel_on_their_neighbour) {
  assign(all_, 1);
  const gate running;
  const job slow = set_slowly(middle_, 7, running);
  ASSERT_TRUE(running.reached());
  rt_.with(writes(left_)).launch([](stream s, words to) { add(s, to, 1); }).wait();
  rt_.with(writes(right_)).on_host([](std::span<word> to) { std::ranges::fill(to, 3); }).wait();
  EXPECT_TRUE(all_equal(left_, 2));
  EXPECT_EQ(rt_.with(reads(all_.slice(3, 2))).try_lease().error(), errc::busy);
  EXPECT_FALSE(slow.done());
  running.open();
  EXPECT_EQ(contents(all_), (std::vector<word>{2, 2, 2, 2, 7, 7, 7, 7, 3, 3, 3, 3}));
}

TEST_P(slices, do_not_wait_behind_the_download_of_a_lease_that_gave_up) {
  set(all_, 1).wait();
  const gate running;
  const job slow = set_slowly(left_, 7, running);
  ASSERT_TRUE(running.reached());
  EXPECT_EQ(rt_.with(reads(all_)).try_lease().error(), errc::busy);
  EXPECT_EQ(rt_.with(reads(left_), reads(right_)).try_lease().error(), errc::busy);
  set(right_, 2).wait();
  EXPECT_TRUE(all_equal(right_, 2));
  EXPECT_FALSE(slow.done());
}

TEST_P(slices, do_not_wait_behind_the_upload_of_a_job_that_follows_their_neighbour) {
  assign(right_, 3);
  const gate running;
  const job slow = set_slowly(left_, 7, running);
  ASSERT_TRUE(running.reached());
  const gate enqueued;
  enqueued.open();
  rt_.with(reads(all_)).submit([&](stream, auto) { enqueued.hold_this_thread(); });
  ASSERT_TRUE(enqueued.reached());
  const auto out = rt_.make_buffer<word>(4);
  rt_.with(reads(right_), overwrites(out)).launch([](stream s, const_words from, words to) {
    copy(s, to, from);
  });
  EXPECT_TRUE(all_equal(out, 3));
  EXPECT_FALSE(slow.done());
}

TEST_P(slices, let_the_host_and_a_kernel_write_adjacent_bytes) {
  const auto raw = all_.as<std::uint8_t>();
  for (std::size_t border = 1; border != 9; ++border) {
    assign(all_, 0);
    const gate running;
    auto mine = raw.slice(0, border).host_write();
    const job theirs = rt_.with(writes(raw.slice(border, 1))).submit([&](stream s, auto to) {
      running.hold(s);
      add_bytes(s, to, 20'005);
    });
    ASSERT_TRUE(running.reached());
    running.open();
    volatile std::uint8_t& last = mine[border - 1];
    for (unsigned i = 0; i != 20'003; ++i) last = static_cast<std::uint8_t>(last + 1);
    mine.release();
    theirs.wait();
    std::vector<std::uint8_t> expected(raw.size());
    expected[border - 1] = 20'003 % 256;
    expected[border] = 20'005 % 256;
    const auto seen = raw.host_read();
    EXPECT_TRUE(std::ranges::equal(seen, expected)) << "border " << border;
  }
}

TEST_P(slices, are_leased_one_after_another_by_one_thread) {
  auto first = left_.host_write();
  auto second = right_.host_overwrite();
  const auto third = middle_.host_read();
  std::ranges::fill(first, 1);
  std::ranges::fill(second, 2);
  const std::string refusal = text_of([&] { static_cast<void>(all_.slice(3, 1).host_read()); });
  EXPECT_TRUE(contains(refusal, "could never end"));
  EXPECT_TRUE(contains(refusal, "bytes [0, 16)"));
  EXPECT_TRUE(contains(refusal, "bytes [12, 16)"));
  first.release();
  second.release();
  EXPECT_EQ(contents(all_), (std::vector<word>{1, 1, 1, 1, 0, 0, 0, 0, 2, 2, 2, 2}));
}

TEST_P(slices, of_one_call_end_one_by_one_and_keep_their_own_modes) {
  auto [first, second, third] = rt_.with(writes(left_), reads(middle_), writes(right_)).lease();
  std::ranges::fill(first, 5);
  EXPECT_TRUE(rt_.with(reads(middle_)).try_launch(nothing));
  first.release();
  EXPECT_TRUE(all_equal(left_, 5));
  EXPECT_EQ(rt_.with(reads(right_)).try_launch(nothing).error(), errc::busy);
}

TEST_P(slices, that_a_call_only_reads_stay_readable_while_it_writes_a_part) {
  const auto held = rt_.with(reads(all_), writes(middle_)).lease();
  EXPECT_TRUE(rt_.with(reads(left_)).try_launch(nothing));
  EXPECT_EQ(rt_.with(writes(left_)).try_launch(nothing).error(), errc::busy);
  EXPECT_EQ(rt_.with(reads(middle_)).try_launch(nothing).error(), errc::busy);
}

TEST_P(slices, do_not_pass_a_waiting_call_that_they_conflict_with) {
  auto held = left_.host_write();
  const job wide = set(all_.slice(0, 8), 1);
  EXPECT_EQ(rt_.with(reads(middle_)).try_launch(nothing).error(), errc::busy);
  const job later = rt_.with(writes(middle_)).submit([](stream s, words to) { add(s, to, 1); });
  set(right_, 9).wait();
  EXPECT_TRUE(contains(text_of([&] { later.wait(); }), "could never end"));
  held.release();
  EXPECT_EQ(contents(all_), (std::vector<word>{1, 1, 1, 1, 2, 2, 2, 2, 9, 9, 9, 9}));
}

TEST_P(slices, go_on_when_the_wide_call_before_them_is_cancelled_and_see_its_mark) {
  auto held = left_.host_write();
  const job earlier = rt_.with(reads(all_)).submit(nothing);
  const job wide = set(all_.slice(0, 8), 1);
  const job later = rt_.with(reads(middle_)).submit(nothing);
  ASSERT_TRUE(wide.cancel());
  EXPECT_EQ(code_of([&] { later.wait(); }), errc::dependency_failed);
  EXPECT_TRUE(all_equal(right_, 0));
  middle_.clear_error();
  EXPECT_TRUE(all_equal(middle_, 0));
  held.release();
  EXPECT_EQ(code_of([&] { earlier.wait(); }), errc{});
  EXPECT_EQ(code_of([&] { contents(left_); }), errc::dependency_failed);
  EXPECT_TRUE(contains(rt_.dump(), "first in bytes [0, 16)"));
}

TEST_P(slices, that_are_empty_conflict_with_nothing_but_an_empty_buffer_does) {
  const auto none = rt_.make_buffer<word>(0, {.placement = GetParam()});
  const auto held = rt_.with(writes(all_), writes(none)).lease();
  EXPECT_TRUE(all_.slice(4, 0).host_write().empty());
  rt_.with(overwrites(all_.slice(12, 0))).submit(nothing).wait();
  EXPECT_EQ(rt_.with(reads(none.slice(0, 0))).try_launch(nothing).error(), errc::busy);
}

TEST_P(slices, name_their_holder_and_its_bytes_in_a_time_out_and_a_dump) {
  const auto unrelated = left_.host_write();
  const auto held = right_.host_write().detach();
  const std::string text = text_of([&] { rt_.with(reads(right_)).timeout(1ms).launch(nothing); });
  EXPECT_TRUE(contains(text, "bytes [32, 48)"));
  EXPECT_FALSE(contains(text, "bytes [0, 16)"));
  EXPECT_TRUE(contains(rt_.dump(), "bytes [0, 16)"));
}

TEST_P(slices, of_several_types_are_aligned_in_one_lease) {
  const auto raw = all_.as<std::byte>();
  const auto [odd, wide] = rt_.with(writes(raw.slice(1, 12)), writes(raw.slice(8, 16).as<double>())).lease();
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(wide.data()) % alignof(double), 0U);
  EXPECT_EQ(static_cast<void*>(wide.data()), odd.data() + 7);
}

TEST(buffer_as, is_the_same_buffer_and_refuses_what_does_not_fit) {
  test_runtime rt;
  const auto raw = rt.make_buffer<std::byte>(16, {.name = "raw"});
  assign(raw.slice(4, 8).as<word>(), 0x01010101);
  EXPECT_EQ(contents(raw.as<word>()), (std::vector<word>{0, 0x01010101, 0x01010101, 0}));
  static_assert(std::is_same_v<decltype(raw.as<const word>().as<char>()), buffer<const char>>);

  EXPECT_TRUE(contains(text_of([&] { static_cast<void>(raw.slice(0, 6).as<word>()); }), "no whole number"));
  EXPECT_TRUE(contains(text_of([&] { static_cast<void>(raw.slice(2, 8).as<word>()); }), "not aligned to 4"));
  EXPECT_EQ(code_of([] { static_cast<void>(buffer<word>().as<char>()); }), errc::invalid_argument);
}

TEST(buffer_as, knows_the_alignment_of_adopted_memory) {
  runtime rt({.backend = backend_kind::cpu});
  alignas(8) static std::array<char, 16> memory{};
  const auto adopted = rt.adopt(&memory[2], 12, nullptr);
  EXPECT_EQ(code_of([&] { static_cast<void>(adopted.as<word>()); }), errc::invalid_argument);
  EXPECT_EQ(adopted.slice(2, 8).as<word>().size(), 2U);
}

TEST(device_span, gives_its_parts) {
  test_runtime rt;
  const auto data = rt.make_buffer<word>(5);
  rt.with(writes(data)).launch([](stream s, words all) {
    fill(s, all.subspan(1, 2), 1);
    fill(s, all.subspan(4), 2);
  });
  EXPECT_EQ(contents(data), (std::vector<word>{0, 1, 1, 0, 2}));
}

TEST(many_slices, of_a_table_that_the_host_has_updated_cost_a_reader_nothing_afterwards) {
  constexpr std::size_t rows = 4000;
  test_runtime rt;
  const auto table = rt.make_buffer<word>(rows * 4);
  rt.with(overwrites(table)).launch([](stream s, words to) { fill(s, to, 1); });
  for (std::size_t row = 0; row < rows; row += 2) assign(table.slice(row * 4, 4), 2);
  rt.with(reads(table)).launch(nothing).wait();
  EXPECT_EQ(rt.stats().bytes_uploaded, rows / 2 * 16);
  rt.with(reads(table)).launch(nothing).wait();
  // That is what lets a launch skip all bookkeeping.
  EXPECT_TRUE(detail::internals::of(table).target()->data.resident_on_device(false));
  const std::vector<word> all = contents(table);
  EXPECT_EQ(std::accumulate(all.begin(), all.end(), std::size_t{0}), rows * 6);
}

TEST(many_slices, of_a_device_buffer_go_in_one_lease) {
  constexpr word count = 8000;
  test_runtime rt;
  const auto all = rt.make_buffer<word>(2 * std::size_t{count}, {.placement = placement::device});
  std::vector<buffer<word>> parts;
  std::vector<word> expected(all.size());
  for (std::size_t i = 0; i != count; ++i) parts.push_back(all.slice(2 * i, 1));
  word next = 0;
  for (const host_lease<word>& each : rt.with(writes(parts)).lease()) {
    each[0] = expected[2 * std::size_t{next}] = next + 1;
    ++next;
  }
  EXPECT_EQ(contents(all), expected);
  EXPECT_EQ(rt.stats().bytes_uploaded, count * sizeof(word));
}

TEST(many_slices, that_all_differ_and_wait_behind_a_lease_are_refused_as_a_deadlock) {
  test_runtime rt({.max_pending_jobs = 30'000});
  const auto all = rt.make_buffer<word>(40'000, {.placement = placement::mapped});
  auto held = all.slice(0, 1).host_write();
  job last;
  for (std::size_t i = 0; i != 1000; ++i) rt.with(writes(all.slice(i, 20'000))).submit(nothing);
  for (std::size_t i = 0; i != 2000; ++i) rt.with(reads(all.slice(0, 30'000))).submit(nothing);
  for (std::size_t i = 0; i != 2000; ++i) rt.with(writes(all.slice(i, 1))).submit(nothing);
  last = rt.with(writes(all)).submit(nothing);
  EXPECT_EQ(code_of([&] { last.wait(); }), errc::would_deadlock);
  held.release();
  last.wait();
}

}  // namespace
}  // namespace tasuki::testing::slices_test
