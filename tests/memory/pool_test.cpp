#include "memory/pool.hpp"

#include <algorithm>
#include <random>

#include "support/support.hpp"

namespace tasuki::testing::pool_test {
namespace {

using detail::pool;

TEST(pool, blocks_never_overlap_and_merge_back_into_whole_slabs) {
  const auto device = detail::make_cpu_backend(0);
  pool blocks(*device, detail::memory_kind::device, SIZE_MAX);
  ASSERT_TRUE(blocks.reserve(3 << 20));
  std::mt19937 random(1);
  std::vector<pool::block> live;
  for (int i = 0; i != 3000; ++i) {
    if (live.size() > 40 || (!live.empty() && random() % 2 == 0)) {
      std::swap(live[random() % live.size()], live.back());
      blocks.free(live.back());
      live.pop_back();
      continue;
    }
    const std::size_t bytes = blocks.rounded(1 + (random() % (std::size_t{1} << (random() % 22))));
    const pool::block made = blocks.allocate(bytes);
    ASSERT_EQ(made.bytes, bytes);
    ASSERT_EQ(reinterpret_cast<std::uintptr_t>(made.data) % 256, 0U);
    ASSERT_TRUE(std::ranges::none_of(live, [&](const pool::block& other) {
      return made.data < other.data + other.bytes && other.data < made.data + made.bytes;
    }));
    live.push_back(made);
    if (i % 500 == 0) blocks.trim();
    made.data[bytes - 1] = std::byte{1};
  }
  for (const pool::block& each : live) blocks.free(each);
  const std::size_t held = blocks.pooled();
  EXPECT_EQ(blocks.trim(), held);
  EXPECT_EQ(blocks.pooled(), 0U);
}

TEST(pool, gives_idle_slabs_back_rather_than_grow_past_its_limit) {
  constexpr std::size_t limit = 8 << 20;
  const auto device = detail::make_cpu_backend(0);
  pool blocks(*device, detail::memory_kind::pinned, limit);
  for (std::size_t bytes = 256; bytes <= limit; bytes *= 2) {
    blocks.free(blocks.allocate(bytes));
    EXPECT_LE(blocks.pooled(), limit);
  }
}

TEST(pool, a_small_block_does_not_pin_a_large_slab) {
  const auto device = detail::make_cpu_backend(0);
  pool blocks(*device, detail::memory_kind::device, SIZE_MAX);
  blocks.free(blocks.allocate(64 << 20));
  ASSERT_NE(blocks.allocate(256).data, nullptr);
  EXPECT_EQ(blocks.trim(), 64U << 20);
}

}  // namespace
}  // namespace tasuki::testing::pool_test
