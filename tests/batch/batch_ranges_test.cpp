// Batched jobs on slices of one buffer, and on ranges of buffers.

#include "support/batches.hpp"

namespace tasuki::testing::batch_ranges_test {
namespace {

using page_list = std::vector<buffer<word>>;

class batch_ranges : public ::testing::TestWithParam<placement> {
 protected:
  test_runtime rt_;
  const buffer<word> arena_ = rt_.make_buffer<word>(64, {.placement = GetParam()});

  [[nodiscard]] buffer<word> page(std::size_t index) const { return arena_.slice(2 * index, 2); }
};

INSTANTIATE_TEST_SUITE_P(placements, batch_ranges, all_placements(), placement_name);

TEST_P(batch_ranges, jobs_on_their_own_slices_leave_together) {
  const mixer mixing(rt_, exactly(32));
  for (word i = 0; i != 32; ++i) mixing.submit(page(i), i);
  for (word i = 0; i != 32; ++i) EXPECT_TRUE(all_equal(page(i), i));
  EXPECT_EQ(mixing.batches().size(), 1U);
}

TEST_P(batch_ranges, each_job_has_a_table_of_its_pages) {
  const auto gather = make_gathering_kind(rt_, exactly(3));
  for (word i = 0; i != 8; ++i) assign(page(i), i);
  contents(arena_);  // or a job that follows an upload would leave apart
  const auto submit = [&](const page_list& pages, std::size_t total, const page_list& bumped) {
    return rt_.with(reads(pages), overwrites(page(total)), writes(bumped)).submit(gather());
  };
  submit({page(1), page(5), page(2)}, 10, {page(20), page(22)});
  submit({page(1)}, 11, {});
  submit({}, 12, {});
  EXPECT_EQ(contents(page(10))[0], 2U * (1 + 10 + 6));
  EXPECT_EQ(contents(page(11))[0], 2U);
  EXPECT_EQ(contents(page(12))[0], 0U);
  EXPECT_EQ(contents(arena_.slice(40, 6)), (std::vector<word>{1, 1, 0, 0, 1, 1}));
  EXPECT_EQ(rt_.stats().batches, 1U);

  rt_.with(reads(page_list{page(20), page(7)}), overwrites(page(13)), writes(page_list{})).launch(gather());
  EXPECT_EQ(contents(page(13))[0], 2U * (1 + 14));
  EXPECT_TRUE(eventually([&] { return rt_.stats().buffers == 1; }));
}

TEST(batch_tables, can_be_read_on_the_host_and_leave_out_tokens) {
  struct listing {
    std::span<const words> pages;
    word value;
  };
  test_runtime rt;
  const batch_kind<listing> set(rt, [](stream s, batch<listing> jobs) {
    for (const listing& each : jobs) {
      for (const words page : each.pages) fill(s, page, each.value);
    }
  });
  const page_list pages = make_buffers(rt, 3);
  rt.with(writes(std::vector{rt.make_token(), rt.make_token()}), overwrites(pages)).submit(set(word{4}));
  for (const auto& each : pages) EXPECT_TRUE(all_equal(each, 4));
}

TEST(batch_tables, change_nothing_about_a_stopped_call_or_a_wrong_one) {
  test_runtime rt;
  const auto gather = make_gathering_kind(rt);
  const page_list pages = make_buffers(rt, 2);
  std::stop_source stopped;
  stopped.request_stop();
  const job cancelled = rt.with(reads(page_list{pages[0]}), overwrites(pages[1]), writes(page_list{}))
                            .stop_token(stopped.get_token())
                            .submit(gather());
  EXPECT_EQ(code_of([&] { cancelled.wait(); }), errc::cancelled);
  const auto wrong = rt.with(reads(page_list(1)), overwrites(pages[1]), writes(page_list{}));
  EXPECT_TRUE(contains(text_of([&] { wrong.submit(gather()); }), "1 of 2 is an empty handle"));
}

TEST(batch_tables, count_as_pinned_memory_and_a_refusal_marks_nothing) {
  test_runtime rt({.max_pinned_bytes = 512});
  const auto gather = make_gathering_kind(rt);
  const auto pages = make_buffers(rt, 2, 1, placement::device);
  const token turn = rt.make_token();
  const auto call = rt.with(reads(page_list{pages[0]}), overwrites(pages[1]), writes(page_list{}), reads(turn));
  auto held = rt.with(writes(turn)).lease();
  call.submit(gather());
  call.submit(gather());
  EXPECT_EQ(call.try_submit(gather()).error(), errc::overloaded);
  EXPECT_EQ(code_of([&] { call.submit(gather()); }), errc::would_deadlock);
  held.release();
  call.submit(gather()).wait();
  EXPECT_TRUE(all_equal(pages[1], 0));
}

}  // namespace
}  // namespace tasuki::testing::batch_ranges_test
