// The two containers of ranges, against plain arrays.

#include <algorithm>
#include <array>
#include <list>
#include <random>

#include "base/range_index.hpp"
#include "base/range_map.hpp"
#include "support/support.hpp"

namespace tasuki::testing::ranges_test {
namespace {

using detail::byte_range;

constexpr std::size_t bytes = 40;

byte_range any_range(std::mt19937& random) {
  const std::size_t begin = random() % 4 == 0 ? 0 : random() % bytes;
  return {begin, std::min(bytes, begin + (random() % (random() % 4 == 0 ? 2 * bytes : 6)))};
}

TEST(range_map, holds_what_an_array_would_in_as_few_pieces_as_can_be) {
  std::mt19937 random(1);
  detail::range_map<unsigned> map(bytes);
  std::array<unsigned, bytes> model{};
  for (int step = 0; step != 5000; ++step) {
    const byte_range range = any_range(random);
    const bool sets = random() % 2 == 0;
    const auto next = [](unsigned& value) { value = (value + 1) % 3; };
    sets ? map.set(range, 1) : map.update(range, next);
    for (std::size_t i = range.begin; i != range.end; ++i) sets ? void(model[i] = 1) : next(model[i]);

    const byte_range asked = any_range(random);
    std::size_t at = asked.begin;
    map.for_each(asked, [&](byte_range part, unsigned value) {
      EXPECT_EQ(part.begin, at);
      for (; at != part.end; ++at) EXPECT_EQ(value, model[at]);
      return true;
    });
    ASSERT_EQ(at, asked.end);
    std::size_t runs = 1;
    for (std::size_t i = 1; i != bytes; ++i) runs += model[i] != model[i - 1] ? 1U : 0U;
    ASSERT_EQ(map.pieces(), runs) << "step " << step;
  }
}

struct item {
  byte_range range;
  std::uint64_t number;
};

TEST(range_index, finds_what_a_search_of_a_list_would) {
  std::mt19937 random(2);
  detail::range_index<item> index;
  std::list<item> model;
  for (std::uint64_t number = 1; number != 3000; ++number) {
    const byte_range range = any_range(random);
    if (!range.empty()) index.add(model.emplace_back(item{range, number}), range, number);
    if (model.size() > random() % (number < 1500 ? 60 : 4000)) {
      const auto gone = std::next(model.begin(), static_cast<std::ptrdiff_t>(random() % model.size()));
      index.remove(gone->range, gone->number);
      model.erase(gone);
    }

    const byte_range asked = any_range(random);
    const std::uint64_t before = number + 1 - (random() % std::min<std::uint64_t>(number, 40));
    const auto is_odd = [](const item& each) { return each.number % 2 == 1; };
    std::vector<const item*> expected;
    const item* newest = nullptr;
    for (const item& each : model) {
      if (each.number >= before || !each.range.overlaps(asked)) continue;
      expected.push_back(&each);
      if (is_odd(each)) newest = &each;
    }
    std::vector<const item*> found;
    index.for_each(asked, before, [&](const item& each) { return found.emplace_back(&each) != nullptr; });
    ASSERT_TRUE(std::ranges::is_permutation(found, expected)) << "step " << number;
    ASSERT_EQ(index.newest(asked, before, is_odd), newest) << "step " << number;
  }
}

TEST(range_index, looks_at_few_of_many_items_on_one_range) {
  std::vector<item> all(10'000);
  detail::range_index<item> index;
  for (std::size_t i = 0; i != all.size(); ++i) index.add(all[i], {0, 8}, i + 1);
  std::size_t looks = 0;
  EXPECT_EQ(index.newest({4, 5}, 5001, [&](const item&) { return ++looks != 0; }), &all[4999]);
  EXPECT_LT(looks, 40U);
}

}  // namespace
}  // namespace tasuki::testing::ranges_test
