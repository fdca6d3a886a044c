// What a runtime takes from the driver.

#include <deque>
#include <filesystem>
#include <fstream>
#include <random>

#include "support/batches.hpp"
#include "support/spy.hpp"
#include "sync/container.hpp"

namespace tasuki::testing::limits_test {
namespace {

constexpr std::size_t mib = std::size_t{1} << 20;
constexpr std::size_t few_pages = 10 * mib;

buffer<std::byte> on_device(runtime& rt, std::size_t bytes) {
  return rt.make_buffer<std::byte>(bytes, {.placement = placement::device});
}

TEST(memory_limits, hold_for_large_requests_beside_a_cache) {
  constexpr std::size_t limit = 600 * mib;
  test_runtime rt({.max_streams = 2, .max_device_bytes = limit});
  std::mt19937 random(1);
  std::deque<buffer<std::byte>> cache;
  for (int i = 0; i != 300; ++i) {
    const auto large = on_device(rt, mib + (random() % (450 * mib)));
    cache.push_back(on_device(rt, mib));
    if (cache.size() > 100) cache.pop_front();
    ASSERT_LE(rt.stats().device.pooled, limit + few_pages);
  }
  rt.trim();
  EXPECT_LE(rt.stats().device.pooled, 104 * mib);
}

TEST(mapped_buffers, cross_no_page_if_they_could_fit_in_one) {
  test_runtime rt({.max_streams = 2});
  std::mt19937 random(2);
  std::vector<buffer<std::byte>> kept(20);
  for (int i = 0; i != 200; ++i) {
    auto& made = kept[random() % kept.size()];
    made = rt.make_buffer<std::byte>(std::min<std::size_t>(1 + (random() % (2300 << 10)), 2 * mib),
                                     {.placement = placement::mapped});
    const auto first = reinterpret_cast<std::uintptr_t>(made.host_read().begin());
    ASSERT_EQ(first / (2 * mib), (first + made.size() - 1) / (2 * mib));
  }
}

TEST(mapped_buffers, that_are_larger_are_one_mapping_which_is_reused_and_does_not_pile_up) {
  spied_runtime rt({.max_streams = 2});
  const auto calls_for = [&](std::size_t bytes) {
    const std::size_t before = rt.calls(operation::allocate);
    static_cast<void>(rt->make_buffer<std::byte>(bytes, {.placement = placement::mapped}));
    return rt.calls(operation::allocate) - before;
  };
  for (std::size_t size = 4; size <= 20; size += 2) EXPECT_EQ(calls_for(size * mib), 2U);  // reserve and map
  EXPECT_EQ(rt->stats().pinned.pooled, 20 * mib);
  EXPECT_EQ(calls_for(17 * mib), 0U);
  EXPECT_EQ(calls_for(3 * mib), 2U);
  EXPECT_EQ(calls_for(20 * mib) + calls_for(3 * mib), 0U);
  EXPECT_EQ(rt->trim(), 24 * mib);
}

TEST(memory_limits, count_what_small_buffers_strand_but_let_it_be_used) {
  constexpr std::size_t limit = 32 * mib;
  test_runtime rt({.max_streams = 2, .max_device_bytes = limit});
  std::vector<buffer<std::byte>> all(64);
  for (auto& each : all) each = on_device(rt, mib / 2);
  for (std::size_t i = 0; i != all.size(); ++i) {
    if (i % 4 != 0) all[i] = {};
  }
  EXPECT_TRUE(contains(text_of([&] { on_device(rt, 20 * mib); }), "lie between buffers"));
  for (auto& each : all) {
    if (!each) each = on_device(rt, mib / 2);
  }
  EXPECT_EQ(rt.stats().device.pooled, limit);
}

TEST(memory_limits, let_a_request_wait_for_the_dropped_buffers_that_strand_its_pages) {
  test_runtime rt({.max_streams = 2, .max_device_bytes = 32 * mib});
  std::vector<buffer<std::byte>> all(64);
  for (auto& each : all) each = on_device(rt, mib / 2);
  const gate running;
  for (std::size_t i = 0; i < all.size(); i += 4) rt.with(reads(all[i])).launch(running.body());
  all.clear();
  std::jthread large([&] { on_device(rt, 20 * mib); });
  EXPECT_TRUE(blocked_threads(rt, 1));
  running.open();
}

TEST(memory_limits, are_kept_by_plain_allocations_where_the_driver_has_no_virtual_memory) {
  spied_runtime rt({.max_streams = 2, .max_device_bytes = 8 * mib},
                   [](detail::device_info& info) { info.device_page_bytes = info.pinned_page_bytes = 0; });
  for (const placement where : {placement::mirrored, placement::device, placement::evictable}) {
    for (std::size_t count = 64; count <= 2 * mib; count *= 8) {
      const auto data = rt->make_buffer<word>(count, {.placement = where});
      assign(data, 1);
      rt->with(writes(data)).launch([](stream s, words to) { add(s, to, 1); });
      EXPECT_TRUE(all_equal(data, 2));
      EXPECT_LE(rt->stats().device.pooled, 8 * mib);
    }
  }
}

TEST(memory_limits, count_the_hosts_memory_once_for_a_card_that_shares_it) {
  const std::size_t host = detail::host_memory_bytes();
  spied_runtime rt({.max_streams = 1}, [&](detail::device_info& info) {
    info.shares_host_memory = true;
    info.memory_bytes = host;
  });
  EXPECT_EQ(rt->stats().device.limit + rt->stats().pinned.limit, host / 2 * 2);
}

TEST(spare_memory, goes_back_by_itself_down_to_the_reserve) {
  test_runtime rt({.max_streams = 2, .reserve_device_bytes = 4 * mib});
  rt.with(writes(rt.make_buffer<word>(4 * mib))).on_host(nothing).wait();
  rt.with(writes(on_device(rt, 16 * mib))).launch(nothing);
  ASSERT_EQ(rt.stats().device.pooled, 16 * mib);
  EXPECT_TRUE(eventually([&] { return rt.stats().device.pooled + rt.stats().pinned.pooled == 4 * mib; }));
}

TEST(spare_memory, is_taken_and_trimmed_beside_a_running_kernel) {
  test_runtime rt({.max_streams = 4});
  const gate running;
  const job slow = rt.with().submit(running.body());
  ASSERT_TRUE(running.reached());
  rt.with(writes(rt.make_buffer<word>(4 * mib))).on_host(nothing).wait();
  on_device(rt, 16 * mib);
  rt.trim();
  EXPECT_EQ(rt.stats().device.pooled, 0U);
  EXPECT_FALSE(slow.done());
}

TEST(spare_memory, serves_a_request_while_another_waits_for_the_driver) {
  spied_runtime rt({.max_streams = 2});
  const auto first = on_device(*rt, 256);
  const gate in_driver;
  rt.before_calls(
      [&](operation call) { call == operation::allocate ? in_driver.hold_this_thread() : nothing(); });
  const std::jthread growing([&] { on_device(*rt, 16 * mib); });
  ASSERT_TRUE(in_driver.reached());
  EXPECT_TRUE(on_device(*rt, 256));
  in_driver.open();
}

TEST(copies_of_a_batch, go_to_the_driver_in_bounded_calls) {
  constexpr word jobs = 3000;
  spied_runtime rt;
  const mixer mixing(*rt, exactly(jobs));
  const auto all = rt->make_buffer<word>(jobs);
  assign(all, 1);
  for (word i = 0; i != jobs; ++i) mixing.submit(all.slice(i, 1), 1);
  EXPECT_TRUE(all_equal(all, 4));
  EXPECT_EQ(rt.most_copies_in_a_call(), 1024U);
}

class container : public ::testing::Test {
 protected:
  ~container() override { std::filesystem::remove_all(root_); }

  void write(const std::string& file, const std::string& text) const {
    std::filesystem::create_directories((root_ / file).parent_path());
    std::ofstream(root_ / file) << text;
  }

  [[nodiscard]] std::pair<std::size_t, unsigned> limits() const {
    const auto found = detail::container_limits::read(root_);
    return {found.memory_bytes, found.cores};
  }

 private:
  std::filesystem::path root_ = ::testing::TempDir() + "tasuki_container_" + std::to_string(getpid());
};

TEST_F(container, has_the_least_limit_of_its_group_and_those_above) {
  EXPECT_EQ(limits(), std::pair(SIZE_MAX, UINT_MAX));
  write("proc/self/cgroup", "0::/pod/server\n");
  write("sys/fs/cgroup/pod/server/memory.max", "max\n");
  write("sys/fs/cgroup/pod/server/cpu.max", "max 100000\n");
  EXPECT_EQ(limits(), std::pair(SIZE_MAX, UINT_MAX));
  write("sys/fs/cgroup/pod/memory.max", "4096\n");
  write("sys/fs/cgroup/pod/server/cpu.max", "250000 100000\n");
  EXPECT_EQ(limits(), std::pair(std::size_t{4096}, 3U));
}

TEST_F(container, is_read_from_the_first_version_where_its_own_group_is_the_top_one) {
  write("proc/self/cgroup", "5:memory:/docker/abc\n4:cpu,cpuacct:/docker/abc\n1:name=systemd:/\n");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "8192\n");
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(limits(), std::pair(std::size_t{8192}, UINT_MAX));
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
  EXPECT_EQ(limits().second, 1U);
}

}  // namespace
}  // namespace tasuki::testing::limits_test
