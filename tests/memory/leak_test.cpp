// No buffer shows bytes that were another's. Each test first leaves a secret in all of both pools.

#include <random>
#include <stdexcept>

#include "support/batches.hpp"
#include "support/spy.hpp"

namespace tasuki::testing::leak_test {
namespace {

constexpr word secret = 0x5ec2e7;
constexpr std::size_t length = 1024;

class used_pools : public ::testing::TestWithParam<placement> {
 protected:
  used_pools() {
    std::vector<buffer<word>> others;
    for (const placement where : {placement::device, placement::mapped, placement::managed}) {
      for (const auto& each : make_buffers(*rt_, 16, length, where)) {
        rt_->with(overwrites(others.emplace_back(each)))
            .launch([](stream s, words to) { fill(s, to, secret); })
            .wait();
      }
    }
    others.clear();
    static_cast<void>(rt_->stats());
    rt_->on_unseen_failure(nothing);
    mine_ = rt_->make_buffer<word>(length, {.placement = GetParam()});
  }

  void SetUp() override {
    if (code_of([&] { return check::backend_calls(*rt_); }) == errc{})
      GTEST_SKIP() << "skipped: checking mode leaves its pattern instead";
  }

  /// It holds ones in `count` words from `first`, and zeros elsewhere.
  void expect_only(std::size_t first, std::size_t count) const {
    std::vector<word> expected(length);
    std::fill_n(expected.begin() + static_cast<std::ptrdiff_t>(first), count, 1);
    EXPECT_EQ(contents(mine_), expected);
  }

  static void set_first(stream s, words to) { fill(s, {to.data(), 1}, 1); }

  spied_runtime rt_{{.max_streams = 5, .max_jobs_per_stream = 8}};
  buffer<word> mine_;
};
INSTANTIATE_TEST_SUITE_P(placements, used_pools, all_placements(), placement_name);

TEST_P(used_pools, a_short_launch_leaves_zeros) {
  rt_->with(overwrites(mine_)).launch(set_first);
  expect_only(0, 1);
}

TEST_P(used_pools, a_short_queued_job_on_a_slice_leaves_zeros) {
  rt_->with(overwrites(mine_.slice(100, 200))).submit(set_first);
  expect_only(100, 1);
}

TEST_P(used_pools, an_overwriting_lease_shows_zeros) {
  {
    const auto lease = mine_.host_overwrite();
    EXPECT_EQ(std::ranges::count(lease, 0U), std::ssize(lease));
    lease[5] = 1;
  }
  expect_only(5, 1);
}

TEST_P(used_pools, a_short_host_job_leaves_zeros) {
  rt_->with(overwrites(mine_.slice(7, 500))).on_host([](std::span<word> to) { to[0] = 1; });
  expect_only(7, 1);
}

TEST_P(used_pools, a_short_batched_job_leaves_zeros) {
  struct item {
    words to;
  };
  const batch_kind<item> kind(*rt_, [](stream s, batch<item> jobs) {
    for (const item& each : jobs) set_first(s, each.to);
  });
  rt_->with(overwrites(mine_.slice(0, 512))).submit(kind());
  rt_->with(overwrites(mine_.slice(512, 512))).launch(kind());
  const std::vector<word> found = contents(mine_);
  EXPECT_EQ(std::ranges::count(found, 1U), 2);
  EXPECT_EQ(std::ranges::count(found, 0U), length - 2);
}

TEST_P(used_pools, a_failed_overwrite_and_clear_error_leave_its_own_bytes_or_zeros) {
  assign(mine_, 1);
  rt_->with(overwrites(mine_)).submit([](stream, words) { throw std::runtime_error("bad input"); });
  mine_.clear_error();
  EXPECT_TRUE(std::ranges::all_of(contents(mine_), [](word each) { return each <= 1; }));
}

TEST_P(used_pools, zeros_that_the_driver_refuses_fail_the_job_and_are_made_later) {
  rt_.fail_next(operation::fill);
  const errc outcome = code_of([&] { rt_->with(overwrites(mine_)).launch(nothing); });
  const bool on_device = GetParam() != placement::mapped && GetParam() != placement::managed;
  EXPECT_EQ(outcome, on_device ? errc::job_failed : errc{});
  rt_->with(overwrites(mine_)).launch(set_first);
  expect_only(0, 1);
}

TEST_P(used_pools, only_the_first_overwrite_pays) {
  for (int i = 0; i != 5; ++i) {
    assign(mine_, 1);
    rt_->with(overwrites(mine_)).launch(nothing);
  }
  EXPECT_LE(rt_.calls(operation::fill), 16U + 1U) << "sixteen were for the secrets";
}

TEST_P(used_pools, no_mix_of_short_uses_on_slices_shows_the_secret) {
  std::mt19937 random(19);
  const auto is_secret = [](word each) { return each == secret; };
  for (int round = 0; round != 12; ++round) {
    const auto data = rt_->make_buffer<word>(length, {.placement = GetParam()});
    const auto any_slice = [&] {
      const std::size_t first = random() % (length - 1);
      return data.slice(first, 1 + (random() % (length - first)));
    };
    for (int step = 0; step != 6; ++step) {
      const auto part = any_slice();
      const auto other = any_slice();
      const auto both = rt_->with(overwrites(part), reads(other));
      const auto choice = random() % 4;
      if (choice == 0) rt_->with(overwrites(part)).launch(set_first);
      if (choice == 1) both.submit(nothing);
      if (choice == 2) both.on_host(nothing);
      if (choice == 3) {
        EXPECT_TRUE(std::ranges::none_of(part.host_overwrite(), is_secret));
      }
    }
    ASSERT_TRUE(std::ranges::none_of(contents(data), is_secret)) << "round " << round;
    rt_->with(overwrites(data)).launch([](stream s, words to) { fill(s, to, secret); });
    static_cast<void>(data.host_read());
  }
}

}  // namespace
}  // namespace tasuki::testing::leak_test
