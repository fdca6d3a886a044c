// The two pools alone, with no runtime.

#include <algorithm>
#include <random>

#include "backend/forwarding.hpp"
#include "memory/paged_pool.hpp"
#include "memory/slab_pool.hpp"
#include "support/support.hpp"

namespace tasuki::testing::block_pool_test {
namespace {

using detail::memory_kind;
using detail::pool_block;
using detail::spare;

constexpr std::size_t mib = std::size_t{1} << 20;
constexpr std::size_t page = 2 * mib;

class counting_device final : public detail::forwarding_backend {
 public:
  counting_device() : forwarding_backend(detail::make_cpu_backend(0)) {}

  std::size_t available(memory_kind /*kind*/) override { return 256 * mib; }

  std::atomic<std::size_t> calls{0};

 private:
  void before(detail::operation /*call*/) override { ++calls; }
};

class pools_of_blocks : public ::testing::Test {
 protected:
  static std::size_t give_back(detail::block_pool& from, spare which) {
    std::size_t bytes = 0;
    while (const std::size_t more = from.give_back_one(which)) bytes += more;
    return bytes;
  }

  static void let_idle_memory_go_stale(detail::block_pool& in) {
    for (unsigned round = 0; round != detail::rounds_until_stale; ++round) in.age();
  }

  counting_device device_;
  detail::driver_account account_{SIZE_MAX / 4};
  bool quiet_ = true;
  detail::paged_pool paged_{device_, memory_kind::device, page, account_};
  detail::slab_pool slabs_{device_, memory_kind::managed, account_, [this] { return quiet_; }};
  const std::array<detail::block_pool*, 2> both_{&paged_, &slabs_};
};

TEST_F(pools_of_blocks, give_each_thread_bytes_of_its_own_while_another_trims) {
  for (detail::block_pool* blocks : both_) {
    on_threads(4, [&](std::size_t thread) {
      std::mt19937 random(static_cast<unsigned>(thread));
      const auto mark = static_cast<std::byte>(thread);
      std::vector<pool_block> live;
      const auto free_last = [&] {
        EXPECT_TRUE(live.back().data[0] == mark && live.back().data[live.back().bytes - 1] == mark);
        blocks->free(live.back());
        live.pop_back();
      };
      for (int i = 0; i != 1000; ++i) {
        if (thread == 0) blocks->give_back_one(spare::any);
        if (live.size() > 20 || (!live.empty() && random() % 2 == 0)) {
          std::swap(live[random() % live.size()], live.back());
          free_last();
          continue;
        }
        const pool_block made = blocks->allocate(256 * (1 + (random() % (std::size_t{1} << (random() % 16)))));
        ASSERT_EQ(reinterpret_cast<std::uintptr_t>(made.data) % 256, 0U);
        ASSERT_TRUE(std::ranges::none_of(live, [&](const pool_block& other) {
          return made.data < other.data + other.bytes && other.data < made.data + made.bytes;
        }));
        made.data[0] = made.data[made.bytes - 1] = mark;
        live.push_back(made);
      }
      while (!live.empty()) free_last();
    });
    give_back(*blocks, spare::any);
    EXPECT_EQ(account_.taken(), 0U);
  }
}

TEST_F(pools_of_blocks, stay_near_the_peak_when_each_request_is_larger) {
  for (detail::block_pool* blocks : both_) {
    for (std::size_t bytes = mib; bytes <= 48 * mib; bytes += mib / 4) blocks->free(blocks->allocate(bytes));
    EXPECT_LE(account_.taken(), 60 * mib);
    give_back(*blocks, spare::any);
  }
}

TEST_F(pools_of_blocks, refuse_what_the_driver_lacks_without_mapping_any_of_it) {
  EXPECT_EQ(paged_.allocate(258 * mib).data, nullptr);
  EXPECT_EQ(account_.taken(), 0U);
}

TEST_F(pools_of_blocks, give_back_only_what_is_stale_and_above_the_reserve) {
  for (detail::block_pool* blocks : both_) {
    ASSERT_TRUE(blocks->reserve(4 * mib));
    const pool_block first = blocks->allocate(4 * mib);
    blocks->free(blocks->allocate(8 * mib));
    blocks->free(first);
    EXPECT_TRUE(blocks->age());
    EXPECT_EQ(give_back(*blocks, spare::stale), 0U);
    let_idle_memory_go_stale(*blocks);
    EXPECT_EQ(give_back(*blocks, spare::stale), 8 * mib);
    EXPECT_FALSE(blocks->age());
    EXPECT_EQ(give_back(*blocks, spare::any), 4 * mib);
  }
}

TEST_F(pools_of_blocks, free_a_slab_unasked_only_while_the_device_is_quiet) {
  quiet_ = false;
  slabs_.free(slabs_.allocate(4 * mib));
  slabs_.free(slabs_.allocate(8 * mib));
  let_idle_memory_go_stale(slabs_);
  EXPECT_EQ(give_back(slabs_, spare::stale), 0U);
  quiet_ = true;
  EXPECT_EQ(give_back(slabs_, spare::stale), 12 * mib);
}

TEST_F(pools_of_blocks, move_scattered_pages_to_a_large_request) {
  std::vector<pool_block> all(32);
  for (pool_block& each : all) each = paged_.allocate(page);
  for (std::size_t i = 0; i < all.size(); i += 2) paged_.free(all[i]);
  ASSERT_NE(paged_.allocate(16 * page).data, nullptr);
  EXPECT_LE(account_.taken(), 40 * page);
}

TEST_F(pools_of_blocks, keep_small_blocks_together_among_large_ones) {
  std::mt19937 random(1);
  for (int i = 0; i != 100; ++i) {
    const pool_block large = paged_.allocate(page + (256 * (random() % 100'000)));
    ASSERT_NE(paged_.allocate(mib).data, nullptr);
    paged_.free(large);
  }
  give_back(paged_, spare::any);
  EXPECT_EQ(account_.taken(), 100 * mib);
}

TEST_F(pools_of_blocks, stop_calling_the_driver_under_a_load_that_repeats) {
  const auto load = [&] {
    std::mt19937 random(3);
    std::array<pool_block, 4> live{};
    for (int i = 0; i != 200; ++i) {
      pool_block& replaced = live.at(random() % live.size());
      if (replaced.data != nullptr) paged_.free(replaced);
      replaced = paged_.allocate(256 * (1 + (random() % 100'000)));
    }
    for (const pool_block& each : live) paged_.free(each);
  };
  for (int i = 0; i != 3; ++i) load();
  const std::size_t warm = device_.calls;
  load();
  EXPECT_EQ(device_.calls, warm);
}

}  // namespace
}  // namespace tasuki::testing::block_pool_test
