// Jobs that follow another runtime's, and copies from one buffer straight to another.

#include "support/support.hpp"

namespace tasuki::testing::between_runtimes_test {
namespace {

constexpr options small{.max_streams = 8, .max_jobs_per_stream = 8};

buffer<word> on_device(runtime& rt, std::size_t count) {
  return rt.make_buffer<word>(count, {.placement = placement::device});
}

TEST(after_another_runtime, waits_on_the_device) {
  test_runtime first(small);
  test_runtime second(small);
  const auto shared = first.make_buffer<word>(4, {.placement = placement::mapped});
  const auto seen = second.make_buffer<word>(4);
  const gate running;
  const_words written;
  const job earlier = first.with(overwrites(shared)).launch([&](stream s, words to) {
    running.hold(s);
    fill(s, to, 7);
    written = to;
  });
  const job later =
      second.with(overwrites(seen)).after(earlier).launch([&](stream s, words to) { copy(s, to, written); });
  EXPECT_EQ(second.stats().event_waits, 1U);
  EXPECT_FALSE(later.done());
  running.open();
  EXPECT_TRUE(all_equal(seen, 7));
}

TEST(after_another_runtime, fails_and_marks_its_outputs_if_that_loses_its_device_meanwhile) {
  test_runtime first({.max_streams = 2, .check = true});
  test_runtime second(small);
  const auto out = second.make_buffer<word>(4);
  const gate running;
  const job earlier = first.with().launch(running.body());
  const job later = second.with(overwrites(out)).after(earlier).launch(nothing);
  const job by_buffer = second.with(reads(out)).submit(nothing);
  const job by_after = second.with().after(later).submit(nothing);
  check::lose_device(first);
  EXPECT_EQ(code_of([&] { earlier.wait(); }), errc::device_lost);
  running.open();
  for (const job& each : {later, by_buffer, by_after})
    EXPECT_EQ(code_of([&] { each.wait(); }), errc::dependency_failed);
  EXPECT_TRUE(second.health());
}

TEST(direct_copy, between_device_buffers_takes_no_other_memory_however_many_wait) {
  test_runtime first(small);
  test_runtime second(small);
  const auto from = on_device(first, 1 << 18);
  const auto to = on_device(second, 1 << 18);
  first.with(overwrites(from)).launch([](stream s, words all) { fill(s, all, 3); });
  const gate running;
  second.with(writes(to)).launch(running.body());
  job last;
  for (int i = 0; i != 200; ++i) last = second.with(overwrites(to)).submit_copy_from(from);
  running.open();
  last.wait();
  for (const runtime* each : {&first, &second}) {
    EXPECT_EQ(each->stats().pinned.peak, 0U);
    EXPECT_EQ(each->stats().device.peak, from.size_bytes());
  }
  EXPECT_TRUE(all_equal(to, 3));
}

TEST(direct_copy, works_between_any_placements_and_backends) {
  test_runtime own(small);
  test_runtime alike(small);
  runtime on_cpu({.backend = backend_kind::cpu, .max_streams = 2});
  const std::array placements{placement::mirrored, placement::device, placement::mapped, placement::managed,
                              placement::evictable};
  word value = 0;
  for (const auto& [source, target] : std::initializer_list<std::pair<runtime*, runtime*>>{
           {&own, &own}, {&own, &alike}, {&own, &on_cpu}, {&on_cpu, &own}}) {
    for (std::size_t i = 0; i != placements.size() * placements.size(); ++i) {
      const auto from = source->make_buffer<word>(6, {.placement = placements.at(i / placements.size())});
      const auto to = target->make_buffer<word>(6, {.placement = placements.at(i % placements.size())});
      if (i % 2 == 0) source->with(reads(from)).launch(nothing);
      assign(from.slice(2, 1), ++value);
      assign(to, 1);
      target->with(overwrites(to.slice(3, 2))).submit_copy_from(from.slice(1, 2));
      ASSERT_EQ(contents(to), (std::vector<word>{1, 1, 1, 0, value, 1})) << value;
    }
  }
}

TEST(direct_copy, may_overlap_its_source) {
  test_runtime rt(small);
  const auto all = on_device(rt, 5);
  rt.with(overwrites(all)).copy_from(std::vector<word>{1, 2, 3, 4, 5});
  rt.with(overwrites(all.slice(1, 4))).submit_copy_from(all.slice(0, 4));
  EXPECT_EQ(contents(all), (std::vector<word>{1, 1, 2, 3, 4}));
}

TEST(direct_copy, goes_by_the_host_for_buffers_that_the_device_cannot_hold) {
  constexpr options tight{.max_streams = 2, .max_device_bytes = 2 << 20};
  test_runtime first(tight);
  test_runtime second(tight);
  const auto from = first.make_buffer<word>(1 << 20, {.placement = placement::evictable});
  assign(from, 8);
  for (runtime* target : {&first, &second}) {
    const auto to = target->make_buffer<word>(1 << 20);
    target->with(overwrites(to)).submit_copy_from(from);
    EXPECT_TRUE(all_equal(to, 8));
  }
}

TEST(direct_copy, keeps_its_source_so_that_a_wait_for_that_can_be_refused) {
  test_runtime first(small);
  test_runtime second(small);
  const auto from = on_device(first, 4);
  const auto to = on_device(second, 4);
  assign(from, 2);
  auto held = to.host_read();
  const job copying = second.with(overwrites(to)).submit_copy_from(from);
  EXPECT_EQ(code_of([&] { assign(from, 9); }), errc::would_deadlock);
  held.release();
  copying.wait();
  EXPECT_TRUE(first.with(writes(from)).try_launch(nothing));
  EXPECT_TRUE(all_equal(to, 2));
}

}  // namespace
}  // namespace tasuki::testing::between_runtimes_test
