#include "order/fence_map.hpp"

#include <random>

#include "support/support.hpp"

namespace tasuki::testing::fence_map_test {
namespace {

using detail::fence;

TEST(fence_map, agrees_with_a_set_for_each_byte_as_it_moves_between_its_list_and_its_tree) {
  constexpr std::size_t bytes = 12;
  std::mt19937 random(1);
  detail::fence_map fences(bytes);
  std::array<detail::fence_set, bytes> model;
  std::uint64_t done = 0;
  const auto is_done = [&](fence each) { return each.sequence() <= done; };
  for (std::uint64_t step = 1; step != 20'000; ++step) {
    const std::size_t unit = random() % 4 == 0 ? 1 : 4;
    const std::size_t begin = random() % (bytes / unit) * unit;
    const detail::byte_range range{begin, std::min(bytes, begin + (unit * (1 + (random() % 2))))};
    const std::span own = std::span(model).subspan(range.begin, range.size());
    const fence made{random() % 3, step};
    if (const auto choice = random() % 8; choice < 3) {
      choice == 0 ? fences.replace(range, made) : fences.add(range, made);
      for (detail::fence_set& each : own) {
        if (choice == 0) each.clear();
        each.add(made);
      }
    } else if (choice == 3) {
      done = step - std::min<std::uint64_t>(step - done, random() % 4);
    } else {
      detail::fence_set expected;
      for (detail::fence_set& each : own) {
        each.erase_if(is_done);
        expected.add(each);
      }
      detail::fence_set found;
      ASSERT_EQ(fences.collect(range, found, is_done),
                std::cmp_equal(std::ranges::count(own, expected), own.size()))
          << step;
      ASSERT_TRUE(found == expected) << step;
    }
  }
}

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
