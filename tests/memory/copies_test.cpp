// What is copied, and when.

#include "support/support.hpp"

namespace tasuki::testing::copies_test {
namespace {

class copies : public ::testing::Test {
 protected:
  /// Bytes up and down since the last call.
  std::pair<std::uint64_t, std::uint64_t> moved() {
    const statistics before = std::exchange(last_, rt_.stats());
    return {last_.bytes_uploaded - before.bytes_uploaded, last_.bytes_downloaded - before.bytes_downloaded};
  }
  static std::pair<std::uint64_t, std::uint64_t> bytes(std::uint64_t up, std::uint64_t down) {
    return {up, down};
  }

  test_runtime rt_{{.max_streams = 10, .max_jobs_per_stream = 16}};
  statistics last_;
};

TEST_F(copies, a_mirrored_buffer_makes_each_copy_only_when_needed) {
  const auto data = rt_.make_buffer<word>(1024);
  EXPECT_EQ(rt_.stats().pinned.used + rt_.stats().device.used, 0U);
  rt_.with(writes(data)).launch([](stream s, words to) { add(s, to, 1); });
  EXPECT_EQ(rt_.stats().device.used, 4096U);
  EXPECT_EQ(rt_.stats().pinned.used, 0U);
  EXPECT_EQ(moved(), bytes(0, 0));

  EXPECT_TRUE(all_equal(data, 1));
  EXPECT_TRUE(all_equal(data, 1));
  rt_.with(reads(data)).launch(nothing);
  EXPECT_EQ(moved(), bytes(0, 4096));

  data.host_write()[0] = 2;
  rt_.with(reads(data)).launch(nothing);
  rt_.with(writes(data)).launch(nothing);
  EXPECT_EQ(moved(), bytes(4096, 0));
}

TEST_F(copies, an_overwrite_copies_nothing_in) {
  const auto data = rt_.make_buffer<word>(1024);
  assign(data, 1);
  rt_.with(overwrites(data)).launch([](stream s, words to) { fill(s, to, 2); });
  assign(data, 3);
  EXPECT_TRUE(all_equal(data, 3));
  EXPECT_EQ(moved(), bytes(0, 0));
}

TEST_F(copies, a_slice_moves_only_its_own_range) {
  for (const placement where : {placement::mirrored, placement::device}) {
    const auto data = rt_.make_buffer<word>(1 << 20, {.placement = where});
    rt_.with(overwrites(data)).launch([](stream s, words to) { fill(s, to, 1); });
    const auto part = data.slice(5000, 64);
    part.host_write()[0] = 2;
    rt_.with(reads(data)).launch(nothing).wait();
    EXPECT_EQ(moved(), bytes(256, 256));
  }
}

TEST_F(copies, staging_is_as_large_as_the_lease_and_goes_with_it) {
  const auto data = rt_.make_buffer<word>(1 << 20, {.placement = placement::device});
  EXPECT_EQ(rt_.stats().device.used, data.size_bytes());
  {
    const auto ends = rt_.with(writes(data.slice(0, 64)), reads(data.slice(900'000, 64))).lease();
    EXPECT_EQ(rt_.stats().pinned.used, 512U);
  }
  EXPECT_TRUE(eventually([&] { return rt_.stats().pinned.used == 0; }));
}

TEST_F(copies, readers_share_one_copy) {
  const auto data = rt_.make_buffer<word>(1 << 16);
  assign(data, 3);
  on_threads(8, [&](std::size_t) {
    const auto own = rt_.make_buffer<word>(data.size(), {.placement = placement::mapped});
    rt_.with(reads(data), overwrites(own)).launch([](stream s, const_words from, words to) {
      copy(s, to, from);
    });
    EXPECT_TRUE(all_equal(own, 3));
  });
  rt_.with(writes(data)).launch([](stream s, words to) { add(s, to, 1); });
  on_threads(8, [&](std::size_t) { EXPECT_TRUE(all_equal(data, 4)); });
  EXPECT_EQ(moved(), bytes(data.size_bytes(), data.size_bytes()));
}

TEST_F(copies, a_second_reader_waits_for_the_upload_that_the_first_began) {
  for (const bool written : {true, false}) {
    const auto data = rt_.make_buffer<word>(256);
    const auto seen = rt_.make_buffer<word>(256, {.placement = placement::mapped});
    if (written) assign(data, 3);
    const gate pause;
    std::optional<stream> own;
    rt_.with().launch([&](stream s) { own = s; }).wait();
    pause.hold(*own);  // in no job, so that the stream seems idle and gets the upload
    rt_.with(reads(data)).launch(nothing);
    job second;
    std::jthread([&] {
      second = rt_.with(reads(data), overwrites(seen)).launch([](stream s, const_words from, words to) {
        copy(s, to, from);
      });
    }).join();
    EXPECT_FALSE(second.wait_for(5ms));
    pause.open();
    EXPECT_TRUE(all_equal(seen, written ? 3 : 0));
  }
}

TEST_F(copies, a_copy_survives_the_timeout_of_the_lease_that_began_it) {
  for (const placement where : {placement::mirrored, placement::device}) {
    const auto data = rt_.make_buffer<word>(1024, {.placement = where});
    const gate pause;
    rt_.with(overwrites(data)).launch([&](stream s, words to) {
      pause.hold(s);
      fill(s, to, 5);
    });
    EXPECT_EQ(code_of([&] { static_cast<void>(rt_.with(reads(data)).timeout(1ms).lease()); }), errc::timed_out);
    pause.open();
    EXPECT_TRUE(all_equal(data, 5));
    EXPECT_EQ(moved(), bytes(0, 4096));
  }
}

TEST_F(copies, a_copy_that_nobody_collected_is_not_served_after_a_write) {
  for (const placement where : {placement::mirrored, placement::device}) {
    const auto data = rt_.make_buffer<word>(1024, {.placement = where});
    const gate pause;
    rt_.with(writes(data)).launch(pause.body());
    EXPECT_FALSE(rt_.with(reads(data)).try_lease());
    rt_.with(writes(data)).launch([](stream s, words to) { add(s, to, 5); });
    pause.open();
    EXPECT_TRUE(all_equal(data, 5));
  }
}

TEST_F(copies, a_managed_buffer_is_prefetched_at_each_handoff) {
  const auto data = rt_.make_buffer<word>(1024, {.placement = placement::managed});
  for (word round = 1; round != 3; ++round) {
    rt_.with(writes(data)).launch([](stream s, words to) { add(s, to, 1); });
    rt_.with(reads(data)).launch(nothing);
    EXPECT_TRUE(all_equal(data, round));
    EXPECT_EQ(moved(), bytes(4096, 4096));
  }
}

TEST_F(copies, a_staging_buffer_refilled_right_after_its_upload_arrives_intact) {
  constexpr std::size_t rounds = 10'000;
  const auto staging = rt_.make_buffer<word>(16'384);
  const auto arrived = rt_.make_buffer<word>(2 * rounds, {.placement = placement::device});
  std::mutex turns;  // keeps each fill and its job together; it does not cover the upload
  on_threads(2, [&](std::size_t thread) {
    for (std::size_t round = thread; round < rounds; round += 2) {
      const std::lock_guard lock(turns);
      {
        const auto lease = staging.host_overwrite();
        lease[0] = lease[lease.size() - 1] = static_cast<word>(round);
      }
      rt_.with(reads(staging), overwrites(arrived.slice(2 * round, 2)))
          .launch([](stream s, const_words from, words to) {
            copy(s, {to.data(), 1}, from);
            copy(s, {to.data() + 1, 1}, {from.data() + from.size() - 1, 1});
          });
    }
  });
  const auto all = arrived.host_read();
  for (std::size_t i = 0; i != all.size(); ++i) ASSERT_EQ(all[i], i / 2);
}

}  // namespace
}  // namespace tasuki::testing::copies_test
