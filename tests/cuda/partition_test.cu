// `options::urgent_multiprocessors`.

#include <cooperative_groups.h>

#include "support/batches.hpp"
#include "support/support.hpp"

namespace tasuki::testing::partition_test {
namespace {

constexpr options reserving{.max_streams = 5, .max_jobs_per_stream = 16, .urgent_multiprocessors = 1};
constexpr std::size_t most_multiprocessors = 1024;

__global__ void mark_multiprocessor(words seen) {
  unsigned own = 0;
  asm("mov.u32 %0, %%smid;" : "=r"(own));
  seen[own] = 1;
  __nanosleep(20'000);
}

__global__ void count_blocks(words total) {
  if (threadIdx.x == 0) atomicAdd(&total[0], 1U);
  cooperative_groups::this_grid().sync();
  if (threadIdx.x == 0) atomicMin(&total[1], total[0]);
}

void mark_all(stream s, words seen) { mark_multiprocessor<<<4096, 1024, 0, s>>>(seen); }

class partition : public ::testing::Test {
 protected:
  void SetUp() override {
    TASUKI_SKIP_WITHOUT_GPU();
    rt_.emplace(reserving);
    preload(*rt_);
    int all = 0;
    ASSERT_EQ(cudaDeviceGetAttribute(&all, cudaDevAttrMultiProcessorCount, 0), cudaSuccess);
    all_ = static_cast<unsigned>(all);
  }

  template <class Body>
  unsigned used_by(const Body& body, priority level = priority::normal) {
    const auto seen = rt_->make_buffer<word>(most_multiprocessors);
    rt_->with(writes(seen)).priority(level).launch(body);
    return static_cast<unsigned>(std::ranges::count(seen.host_read(), 1U));
  }

  std::optional<test_runtime> rt_;
  unsigned all_ = 0;
};

TEST_F(partition, keeps_normal_launches_and_graphs_off_the_reserve) {
  const unsigned ordinary = used_by(mark_all);
  EXPECT_LT(ordinary, all_);
  EXPECT_GE(ordinary + 8, all_);
  EXPECT_EQ(used_by(mark_all, priority::urgent), all_);
  const graph replayed(*rt_, mark_all);
  for (int i = 0; i != 3; ++i) EXPECT_EQ(used_by(replayed()), ordinary);
  EXPECT_EQ(used_by(replayed(), priority::urgent), all_);
  EXPECT_EQ(rt_->stats().graph_fallbacks, 0U);
}

TEST_F(partition, runs_batches_and_per_stream_objects) {
  const auto data = rt_->make_buffer<word>(8);
  const auto storing = make_storing_kind(*rt_);
  rt_->with(writes(data)).submit(storing(word{5}, static_cast<gate_words*>(nullptr)));
  const per_stream<word> amounts(*rt_, [](stream) { return word{2}; });
  rt_->with(writes(data)).launch([&](stream s, words to) { add(s, to, amounts[s]); });
  EXPECT_TRUE(all_equal(data, 7));
}

TEST_F(partition, makes_small_and_large_copies_for_every_placement) {
  using enum placement;
  for (const placement where : {mirrored, device, mapped, managed, evictable}) {
    for (const std::size_t count : {std::size_t{8}, std::size_t{5} << 20U}) {
      const auto from = rt_->make_buffer<word>(count, {.placement = where});
      const auto to = rt_->make_buffer<word>(count, {.placement = device});
      assign(from, 1);
      rt_->with(writes(from)).submit([](stream s, words all) { add(s, all, 1); });
      rt_->with(overwrites(to)).submit_copy_from(from);
      EXPECT_TRUE(all_equal(from, 2));
      EXPECT_TRUE(all_equal(to, 2));
    }
  }
}

TEST_F(partition, runs_the_largest_cooperative_grid_that_launch_kernel_names) {
  const auto largest_at = [&](priority level) {
    const auto total = rt_->make_buffer<word>(2);
    total.host_write()[1] = UINT32_MAX;
    word largest = 0;
    rt_->with(writes(total)).priority(level).launch([&](stream s, words to) {
      try {
        launch_kernel(s, {.grid = 1'000'000, .block = 1024, .cooperative = true}, count_blocks, to);
      } catch (const grid_too_large& refused) {
        largest = static_cast<word>(refused.largest_grid());
      }
      launch_kernel(s, {.grid = largest, .block = 1024, .cooperative = true}, count_blocks, to);
    });
    EXPECT_TRUE(all_equal(total, largest));
    return largest;
  };
  EXPECT_EQ(largest_at(priority::normal) * all_, largest_at(priority::urgent) * used_by(mark_all));
}

TEST_F(partition, must_leave_some) {
  for (const unsigned reserved : {all_ - 1, all_, all_ + 1})
    EXPECT_TRUE(
        contains(text_of([&] { const runtime none({.urgent_multiprocessors = reserved}); }), "leaves none"));
}

TEST_F(partition, ends_cleanly_at_a_reset_amid_a_graph) {
  const auto scenario = [] {
    {
      test_runtime rt(reserving);
      const auto data = rt.make_buffer<word>(8);
      const graph slow(rt, [](stream s, words to) {
        busy(s, 50ms);
        add(s, to, 1);
      });
      rt.with(writes(data)).launch(slow());
      ASSERT_EQ(cudaDeviceReset(), cudaSuccess);
      EXPECT_EQ(code_of([&] { rt.with().launch(nothing); }), errc::device_lost);
    }
    test_runtime again(reserving);
    const auto data = again.make_buffer<word>(8);
    again.with(writes(data)).launch([](stream s, words to) { add(s, to, 1); });
    EXPECT_TRUE(all_equal(data, 1));
  };
  TASUKI_EXPECT_IN_CHILD(scenario);
}

}  // namespace
}  // namespace tasuki::testing::partition_test
