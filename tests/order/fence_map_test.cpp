#include "order/fence_map.hpp"

#include "support/support.hpp"

namespace tasuki::testing::fence_map_test {
namespace {

using detail::fence;

TEST(fence_map, forgets_ranges_that_nobody_asks_about_again) {
  detail::fence_map fences;
  std::uint64_t done = 0;
  std::size_t questions = 0;
  const auto is_done = [&](fence each) { return ++questions, each.sequence() <= done; };
  for (std::uint64_t job = 1; job != 20'000; ++job) {
    const detail::byte_range own{job * 16, (job * 16) + 8};
    detail::fence_set earlier;
    fences.collect(own, earlier, is_done);
    ASSERT_TRUE(earlier.empty());
    fences.replace(own, {0, job});
    done = job - std::min<std::uint64_t>(job, 10);
  }
  questions = 0;
  detail::fence_set running;
  EXPECT_FALSE(fences.collect(detail::all_bytes, running, is_done));
  EXPECT_EQ(*running.begin(), fence(0, 19'999));
  EXPECT_LT(questions, 100U);

  done = 19'999;
  EXPECT_TRUE(fences.collect(detail::all_bytes, running, is_done));
  EXPECT_TRUE(fences.empty());
}

}  // namespace
}  // namespace tasuki::testing::fence_map_test
