// What only plain CUDA can do to adopted memory and foreign streams.

#include <cuda_runtime_api.h>

#include <barrier>

#include "cuda/beside_cuda.hpp"

namespace tasuki::testing::foreign_cuda_test {
namespace {

TEST_F(beside_cuda, two_threads_own_default_streams_are_never_taken_for_one) {
  const gate slow;
  std::barrier first_has_lent(2);
  on_threads(2, [&](std::size_t thread) {
    if (thread == 1) first_has_lent.arrive_and_wait();
    const job lent = rt_.with(writes(data_)).launch_on(cudaStreamPerThread, [&](stream s, words to) {
      if (thread == 0) slow.hold(s);
      mix(s, to, {}, static_cast<word>(thread) + 1);
    });
    if (thread == 0) {
      first_has_lent.arrive_and_wait();
    } else {
      EXPECT_FALSE(lent.wait_for(5ms));
      slow.open();
    }
    lent.wait();
  });
  EXPECT_TRUE(all_equal(data_, 5));
}

TEST_F(beside_cuda, adopted_memory_follows_a_plain_copy_that_has_returned_early) {
  for (const std::size_t bytes : {4U << 10, 64U << 10, 1U << 20, 64U << 20}) {
    const std::vector<word> source(bytes / sizeof(word), static_cast<word>(bytes));
    void* memory = nullptr;
    ASSERT_EQ(cudaMalloc(&memory, bytes), cudaSuccess);
    ASSERT_EQ(cudaMemcpy(memory, source.data(), bytes, cudaMemcpyHostToDevice), cudaSuccess);
    const auto adopted = rt_.adopt(static_cast<const word*>(memory), source.size(), cudaStreamLegacy,
                                   {.on_release = [memory] { EXPECT_EQ(cudaFree(memory), cudaSuccess); }});
    rt_.with(overwrites(data_), reads(adopted.slice(source.size() - data_.size(), data_.size()))).launch(copy);
    EXPECT_TRUE(all_equal(data_, static_cast<word>(bytes)));
  }
}

TEST_F(beside_cuda, memory_that_is_shorter_than_claimed_is_refused) {
  constexpr std::size_t bytes = 4096;
  std::array<void*, 3> memory{};
  ASSERT_EQ(cudaMalloc(memory.data(), bytes), cudaSuccess);
  ASSERT_EQ(cudaMallocHost(&memory[1], bytes), cudaSuccess);
  ASSERT_EQ(cudaMallocManaged(&memory[2], bytes), cudaSuccess);
  const std::array kinds{placement::device, placement::mapped, placement::managed};
  for (std::size_t i = 0; i != kinds.size(); ++i) {
    char* const inside = static_cast<char*>(memory.at(i)) + 1;
    const auto adopt = [&](std::size_t count) {
      return code_of([&] { return rt_.adopt(inside, count, nullptr, {.placement = kinds.at(i)}); });
    };
    EXPECT_EQ(adopt(bytes), errc::invalid_argument) << i;
    EXPECT_EQ(adopt(bytes - 1), errc{}) << i;
  }
  rt_.shutdown();
  cudaFree(memory[0]);
  cudaFreeHost(memory[1]);
  cudaFree(memory[2]);
}

TEST_F(beside_cuda, memory_of_another_kind_and_a_capturing_stream_are_refused) {
  std::vector<word> ordinary(16);
  for (const placement where : {placement::device, placement::mapped, placement::managed}) {
    EXPECT_EQ(
        code_of([&] { return rt_.adopt(ordinary.data(), ordinary.size(), nullptr, {.placement = where}); }),
        errc::invalid_argument);
  }
  cudaStream_t capturing = nullptr;
  cudaGraph_t captured = nullptr;
  ASSERT_EQ(cudaStreamCreateWithFlags(&capturing, cudaStreamNonBlocking), cudaSuccess);
  ASSERT_EQ(cudaStreamBeginCapture(capturing, cudaStreamCaptureModeGlobal), cudaSuccess);
  EXPECT_EQ(code_of([&] { rt_.with(writes(data_)).launch_on(capturing, nothing); }), errc::invalid_argument);
  EXPECT_EQ(cudaStreamEndCapture(capturing, &captured), cudaSuccess) << "its capture survives";
  cudaGraphDestroy(captured);

  cudaEvent_t event = nullptr;
  ASSERT_EQ(cudaEventCreate(&event), cudaSuccess);
  ASSERT_EQ(cudaStreamBeginCapture(capturing, cudaStreamCaptureModeGlobal), cudaSuccess);
  ASSERT_EQ(cudaEventRecord(event, capturing), cudaSuccess);
  EXPECT_EQ(code_of([&] { rt_.follow_event(event); }), errc::invalid_argument);
  if (cudaStreamEndCapture(capturing, &captured) == cudaSuccess) cudaGraphDestroy(captured);
  cudaEventDestroy(event);
  cudaStreamDestroy(capturing);
  EXPECT_TRUE(all_equal(data_, 0));
}

}  // namespace
}  // namespace tasuki::testing::foreign_cuda_test
