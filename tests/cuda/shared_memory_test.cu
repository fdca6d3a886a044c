// Shared memory: in graphs, through launch_kernel, and in per_block.

#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

#include "support/spy.hpp"
#include "support/support.hpp"

namespace tasuki::testing {
namespace {

namespace cg = cooperative_groups;

constexpr unsigned threads = 128;

/// A block sums one image, a piece at a time through all of its dynamic shared memory. A tile wider than a warp
/// works through the part of shared memory that the driver reserves.
__global__ void sum_images(const_words stack, words sums, unsigned piece_words) {
  extern __shared__ word piece[];
  const cg::thread_block whole = cg::this_thread_block();
  const auto tile = cg::tiled_partition<64>(whole);
  const std::size_t pixels = stack.size() / sums.size();
  word total = 0;
  for (std::size_t first = 0; first < pixels; first += piece_words) {
    for (unsigned i = threadIdx.x; i < piece_words; i += threads) {
      piece[i] = first + i < pixels ? stack[(blockIdx.x * pixels) + first + i] : 0;
    }
    whole.sync();
    for (unsigned i = threadIdx.x; i < piece_words; i += threads) total += piece[piece_words - 1 - i];
    whole.sync();
  }
  total = cg::reduce(tile, total, cg::plus<word>());
  if (tile.thread_rank() == 0) atomicAdd(&sums[blockIdx.x], total);
}

void sum_stack(stream s, const_words stack, words sums, unsigned shared_bytes) {
  fill(s, sums, 0);
  launch_kernel(s, {.grid = static_cast<unsigned>(sums.size()), .block = threads, .shared_bytes = shared_bytes},
                sum_images, stack, sums, shared_bytes / 4);
}

__global__ void count_blocks(words count) {
  if (threadIdx.x == 0) atomicAdd(&count[0], 1U);
  cg::this_grid().sync();
  if (threadIdx.x == 0 && blockIdx.x == 0) count[1] = count[0];
}

struct sum_job {
  const_words from;
  words total;
};

struct sum_in_block {
  TASUKI_HOST_DEVICE void operator()(const sum_job& job, thread_block block) const {
#ifdef __CUDA_ARCH__
    __shared__
#endif
        word parts[threads];
    word own = 0;
    for (std::size_t i = block.rank(); i < job.from.size(); i += block.size()) own += job.from[i];
#ifdef __CUDA_ARCH__
    if (block.rank() >= warpSize) __nanosleep(100'000);  // so that the first warp must wait
#endif
    parts[block.rank()] = own;
    block.sync();
    if (block.rank() != 0) return;
    for (unsigned i = 1; i != block.size(); ++i) own += parts[i];
    job.total[0] = own;
  }
};

class shared_memory : public ::testing::Test {
 protected:
  void SetUp() override {
    TASUKI_SKIP_WITHOUT_GPU();
    preload(*rt_);
  }

  template <class Body>
  void expect_sums(std::size_t images, std::size_t pixels, const Body& body) {
    const auto stack = rt_->make_buffer<word>(images * pixels);
    const auto sums = rt_->make_buffer<word>(images);
    assign(stack, 3);
    rt_->with(reads(stack), overwrites(sums)).launch(body);
    EXPECT_TRUE(all_equal(sums, static_cast<word>(3 * pixels)));
  }

  spied_runtime rt_{{.max_streams = 5, .max_jobs_per_stream = 8}};
};

TEST_F(shared_memory, a_graph_takes_another_executable_for_each_size) {
  const graph summing(*rt_, sum_stack, {.max_cached = 1});
  std::size_t images = 2;
  for (int round = 0; round != 3; ++round) {
    for (const unsigned bytes : {2048U, 1024U, 16'384U, 512U}) {
      ++images;
      expect_sums(images, 1000 + (images * 317), summing(bytes));
    }
  }
  EXPECT_EQ(rt_->stats().graph_fallbacks, 0U);
  EXPECT_EQ(rt_.calls(operation::instantiate), 12U);
}

TEST_F(shared_memory, the_threads_of_a_batched_job_meet_in_it) {
  const batch_kind<sum_job> summing(*rt_, per_block(sum_in_block{}, threads));
  for (const std::size_t pixels : {1000U, 77U, 5000U}) expect_sums(1, pixels, summing());
}

TEST_F(shared_memory, threads_launch_one_kernel_with_different_sizes) {
  on_threads(4, [&](std::size_t thread) {
    const unsigned bytes = thread % 2 == 0 ? 64U << 10 : 4U << 10;
    for (int i = 0; i != 200; ++i) {
      expect_sums(2, 20'000,
                  [&](stream s, const_words stack, words sums) { sum_stack(s, stack, sums, bytes); });
    }
  });
  EXPECT_EQ(code_of([&] {
              expect_sums(1, 1,
                          [](stream s, const_words stack, words sums) { sum_stack(s, stack, sums, 1U << 20); });
            }),
            errc::invalid_argument);
}

TEST_F(shared_memory, a_cooperative_grid_that_cannot_be_resident_is_refused_with_the_largest_that_can) {
  std::size_t with_less_memory = SIZE_MAX;
  for (const std::size_t bytes : {0U, 60U << 10}) {
    const auto count = rt_->make_buffer<word>(2);
    std::size_t largest = 0;
    rt_->with(writes(count)).launch([&](stream s, words counts) {
      const auto launch = [&](std::size_t blocks) {
        launch_kernel(s, {static_cast<unsigned>(blocks), threads, bytes, true}, count_blocks, counts);
      };
      try {
        launch(1'000'000);
      } catch (const grid_too_large& refused) {
        largest = refused.largest_grid();
      }
      EXPECT_THROW(launch(largest + 1), grid_too_large);
      launch(largest);
    });
    EXPECT_TRUE(all_equal(count, static_cast<word>(largest)));
    EXPECT_LT(largest, std::exchange(with_less_memory, largest));
  }
}

}  // namespace
}  // namespace tasuki::testing
