// A job of `per_block` ends only when every one of its threads has.

#include "cuda/beside_cuda.hpp"

namespace tasuki::testing {
namespace {

struct tile_job {
  words out;
  unsigned leaving;
};

struct some_leave_early {
  TASUKI_HOST_DEVICE void operator()(const tile_job& job, thread_block threads) const {
    if (threads.rank() < job.leaving) return;
    threads.sync();
#ifdef __CUDA_ARCH__
    for (int i = 0; i != 30; ++i) __nanosleep(1'000'000);
#endif
    job.out[threads.rank()] = 7;
  }
};

TEST_F(beside_cuda, threads_that_leave_per_block_early_do_not_end_the_job) {
  const batch_kind<tile_job> kind(rt_, per_block(some_leave_early{}));
  for (const unsigned leaving : {32U, 1U, 16U, 200U, 255U}) {
    const auto out = rt_.make_buffer<word>(256, {.placement = placement::mapped});
    rt_.with(writes(out)).launch(kind(leaving)).wait();
    EXPECT_EQ(std::ranges::count(out.host_read(), 7U), 256 - leaving);
  }
}

}  // namespace
}  // namespace tasuki::testing
