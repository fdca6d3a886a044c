#include <cstdint>
#include <ranges>
#include <span>

#include "support/support.hpp"

namespace tasuki::testing::buffer_test {
namespace {

template <class Lease>
concept gives_pointer = requires(Lease&& lease) { std::forward<Lease>(lease).data(); };
template <class Lease>
concept gives_span = requires(Lease&& lease) { std::forward<Lease>(lease).span(); };

static_assert(std::ranges::contiguous_range<host_lease<word>> && !std::copyable<host_lease<word>>);
static_assert(gives_pointer<host_lease<word>&> && !gives_pointer<host_lease<word>>);
static_assert(gives_span<host_lease<word>&> && !gives_span<host_lease<word>>);
static_assert(std::is_convertible_v<host_lease<word>&, std::span<const word>>);
static_assert(!std::is_convertible_v<host_lease<word>, std::span<word>>);
static_assert(!std::is_convertible_v<host_lease<word>, std::span<const word>>);
static_assert(!std::is_convertible_v<host_lease<const word>, std::span<const word>>);

class any_placement : public ::testing::TestWithParam<placement> {
 protected:
  buffer<word> make(std::size_t count) { return rt_.make_buffer<word>(count, {.placement = GetParam()}); }

  std::uintptr_t device_address(const buffer<word>& of) {
    std::uintptr_t address = 0;
    rt_.with(reads(of)).launch(
        [&](stream, const_words all) { address = reinterpret_cast<std::uintptr_t>(all.data()); });
    return address;
  }

  test_runtime rt_{{.max_streams = 5, .max_jobs_per_stream = 16}};
};

TEST_P(any_placement, starts_as_zeros_on_both_sides_even_in_reused_memory) {
  for (int round = 0; round != 6; ++round) {
    const auto fresh = make(1000);
    if (round % 2 == 0) rt_.with(writes(fresh)).launch([](stream s, words to) { add(s, to, 1); });
    EXPECT_TRUE(all_equal(fresh, round % 2 == 0 ? 1 : 0));
    assign(fresh, 0xdead);
    rt_.with(writes(fresh)).launch([](stream s, words to) { add(s, to, 1); }).wait();
  }
}

TEST_P(any_placement, has_a_stable_aligned_device_address) {
  const auto odd = make(3);
  const auto data = make(1001);
  static_cast<void>(device_address(odd));
  const std::uintptr_t address = device_address(data);
  EXPECT_EQ(address % 256, 0U);
  assign(data, 1);
  rt_.trim();
  EXPECT_EQ(device_address(data), address);
  EXPECT_EQ(device_address(data.slice(10, 20).slice(5, 1)), address + (15 * sizeof(word)));
}

TEST_P(any_placement, may_be_of_zero_length) {
  for (const auto& empty : {make(0), make(10).slice(10, 0)}) {
    EXPECT_TRUE(empty);
    rt_.with(writes(empty)).launch([](stream s, words to) { add(s, to, 1); });
    rt_.with(overwrites(empty)).on_host([](std::span<word> all) { EXPECT_TRUE(all.empty()); }).wait();
    const auto lease = empty.host_write();
    EXPECT_TRUE(lease);
    EXPECT_EQ(lease.begin(), lease.end());
  }
}

TEST_P(any_placement, overwriting_a_slice_keeps_the_rest) {
  const auto data = make(6);
  assign(data, 1);
  rt_.with(overwrites(data.slice(1, 2))).launch([](stream s, words to) { fill(s, to, 2); });
  assign(data.slice(2, 2), 3);
  rt_.with(writes(data.slice(3, 2))).launch([](stream s, words to) { add(s, to, 10); });
  EXPECT_EQ(contents(data), (std::vector<word>{1, 2, 3, 13, 11, 1}));
}

TEST_P(any_placement, each_lease_of_a_tuple_ends_by_itself) {
  const auto first = make(4);
  const auto second = make(4);
  auto [a, b, again] = rt_.with(writes(first), writes(second), reads(second)).lease();
  a[0] = 1;
  b[0] = 2;
  EXPECT_EQ(again[0], 2U);
  a.release();
  b.release();
  EXPECT_FALSE(a);
  EXPECT_EQ(first.host_read()[0], 1U);
  EXPECT_EQ(rt_.with(reads(second)).try_launch(nothing).error(), errc::busy);
  again.release();
  EXPECT_EQ(second.host_read()[0], 2U);
}

TEST_P(any_placement, a_detached_lease_ends_on_another_thread) {
  const auto data = make(4);
  const std::jthread other([lease = data.host_write().detach(), this]() mutable {
    EXPECT_TRUE(blocked_threads(rt_, 1));
    std::ranges::fill(lease, 8);
    lease = {};
  });
  EXPECT_TRUE(all_equal(data, 8));
}

TEST_P(any_placement, a_lease_keeps_its_buffer) {
  const auto lease = make(1000).host_write();
  std::ranges::fill(lease, 1);
  assign(make(1000), 2);
  EXPECT_EQ(std::ranges::count(lease, 1), 1000);
}

TEST_P(any_placement, dropping_never_waits_and_the_memory_is_not_reused_early) {
  const auto seen = rt_.make_buffer<word>(1024, {.placement = placement::mapped});
  const gate pause;
  {
    const auto staging = make(1024);
    assign(staging, 1);
    rt_.with().launch(pause.body());
    rt_.with(reads(staging), overwrites(seen)).launch([](stream s, const_words from, words to) {
      copy(s, to, from);
    });
  }
  std::jthread([&] {
    const auto next = make(1024);
    assign(next, 2);
    rt_.with(writes(next)).launch([](stream s, words to) { add(s, to, 1); }).wait();
  }).join();
  pause.open();
  EXPECT_TRUE(all_equal(seen, 1));
}

TEST_P(any_placement, try_lease_starts_the_copy_and_later_succeeds) {
  const auto data = make(1000);
  rt_.with(overwrites(data)).launch([](stream s, words to) { fill(s, to, 6); }).wait();
  EXPECT_TRUE(eventually([&] {
    const auto lease = rt_.with(reads(data)).try_lease();
    EXPECT_TRUE(lease ? (*lease)[999] == 6 : lease.error() == errc::busy);
    return lease.has_value();
  }));
  EXPECT_EQ(rt_.stats().downloads, GetParam() == placement::mapped ? 0U : 1U);
}

INSTANTIATE_TEST_SUITE_P(buffers, any_placement, all_placements(), placement_name);

TEST(buffer, handles_tell_their_size_and_name_until_moved_from) {
  runtime rt({.max_streams = 1, .max_jobs_per_stream = 1});
  auto data = rt.make_buffer<double>(5, {.name = "data"});
  EXPECT_EQ(data.size_bytes(), 40U);
  EXPECT_EQ(data.slice(1, 3).size(), 3U);
  EXPECT_EQ(data.slice(1, 3).name(), "data");
  const buffer<double> moved = std::exchange(data, {});
  EXPECT_EQ(moved.size(), 5U);
  EXPECT_FALSE(data);
  EXPECT_EQ(data.size(), 0U);
}

}  // namespace
}  // namespace tasuki::testing::buffer_test
