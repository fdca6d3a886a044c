// The library beside other CUDA code in the same process.

#include <cudaTypedefs.h>
#include <cuda_runtime_api.h>

#include <barrier>
#include <set>
#include <stdexcept>

#include "backend/cuda/compat.hpp"
#include "support/support.hpp"

namespace tasuki::testing::guest_test {
namespace {

class on_cuda : public ::testing::Test {
 protected:
  void SetUp() override {
    TASUKI_SKIP_WITHOUT_GPU();
    rt_ = std::make_unique<test_runtime>(options{.max_streams = 12, .max_jobs_per_stream = 32});
  }

  [[nodiscard]] runtime& rt() const { return *rt_; }

  void round_trip(std::size_t count) const {
    const auto data =
        rt().make_buffer<word>(count, {.placement = count % 2 == 0 ? placement::mirrored : placement::device});
    assign(data, 1);
    rt().with(writes(data)).launch([](stream s, words to) { add(s, to, 1); }).wait();
    rt().with(writes(data)).submit([](stream s, words to) { add(s, to, 1); });
    EXPECT_TRUE(all_equal(data, 3));
  }

 private:
  std::unique_ptr<test_runtime> rt_;
};

TEST_F(on_cuda, each_thread_keeps_a_non_blocking_stream_of_its_own) {
  std::array<std::set<cudaStream_t>, 4> seen;
  std::barrier all_alive(seen.size());
  on_threads(seen.size(), [&](std::size_t thread) {
    for (int i = 0; i != 10; ++i) rt().with().launch([&](stream s) { seen.at(thread).insert(s); });
    all_alive.arrive_and_wait();
  });
  std::set<cudaStream_t> all;
  for (const auto& each : seen) {
    ASSERT_EQ(each.size(), 1U);
    unsigned flags = 0;
    ASSERT_EQ(cudaStreamGetFlags(*each.begin(), &flags), cudaSuccess);
    EXPECT_EQ(flags, unsigned{cudaStreamNonBlocking});
    all.insert(*each.begin());
  }
  EXPECT_EQ(all.size(), seen.size());
}

TEST_F(on_cuda, urgent_jobs_run_on_streams_of_higher_priority) {
  const auto priority_of = [&](priority level) {
    int value = 0;
    rt().with().priority(level).submit([&](stream s) { cudaStreamGetPriority(s, &value); }).wait();
    return value;
  };
  EXPECT_LT(priority_of(priority::urgent), priority_of(priority::normal));
}

TEST_F(on_cuda, a_bad_launch_fails_its_own_job_and_no_other) {
  const auto out = rt().make_buffer<word>(8, {.name = "out"});
  const auto bad = [](stream s, words) { bad_launch(s); };
  const std::string text = text_of([&] { rt().with(overwrites(out)).name("too wide").launch(bad); });
  EXPECT_TRUE(contains(text, "job failed"));
  EXPECT_TRUE(contains(text, "\"too wide\""));
  EXPECT_TRUE(contains(text, "cudaErrorInvalid"));
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
  EXPECT_EQ(code_of([&] { static_cast<void>(out.host_read()); }), errc::dependency_failed);
  EXPECT_EQ(code_of([&] { rt().with(overwrites(out)).submit(bad).wait(); }), errc::job_failed);
  round_trip(100);
  EXPECT_TRUE(rt().health());
}

TEST_F(on_cuda, a_body_that_throws_after_a_bad_launch_passes_on_its_exception_and_leaves_no_error) {
  const auto bad = [](stream s) {
    bad_launch(s);
    throw std::out_of_range("its own");
  };
  for (int i = 0; i != 2; ++i) {  // the second takes the straight line
    EXPECT_THROW(rt().with().launch(bad), std::out_of_range);
    EXPECT_EQ(cudaGetLastError(), cudaSuccess);
  }
  round_trip(100);
}

TEST_F(on_cuda, a_stale_error_of_the_thread_is_not_the_jobs) {
  void* memory = nullptr;
  ASSERT_EQ(cudaMalloc(&memory, std::size_t{1} << 50), cudaErrorMemoryAllocation);
  round_trip(100);
}

TEST_F(on_cuda, an_allocation_that_the_driver_refuses_leaves_no_error_behind) {
  const std::size_t all = rt().stats().device.limit;
  const auto take_all = [&] {
    static_cast<void>(rt().make_buffer<char>(all, {.placement = placement::device}));
  };
  EXPECT_TRUE(contains(text_of(take_all), "out of memory"));
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
  round_trip(101);
}

TEST_F(on_cuda, a_body_may_fill_a_mapped_buffer_of_any_size) {
  std::vector<buffer<word>> kept;
  for (const std::size_t kib : {700U, 700U, 700U, 1500U, 1500U, 2048U, 2049U, 9000U}) {
    const auto& data = kept.emplace_back(rt().make_buffer<word>(kib * 256, {.placement = placement::mapped}));
    rt().with(writes(data)).launch([](stream s, words to) {
      cudaMemsetAsync(to.data(), 1, to.size_bytes(), s);
    });
    EXPECT_TRUE(all_equal(data, 0x01010101));
  }
}

TEST_F(on_cuda, jobs_do_not_wait_for_the_legacy_default_stream) {
  round_trip(100);
  round_trip(101);
  const gate pause;
  pause.hold({backend_kind::cuda, cudaStreamLegacy});
  ASSERT_TRUE(pause.reached());
  round_trip(100);
  round_trip(101);
  EXPECT_EQ(cudaStreamQuery(cudaStreamLegacy), cudaErrorNotReady);
  pause.open();
  EXPECT_EQ(cudaStreamSynchronize(cudaStreamLegacy), cudaSuccess);
}

void replay_on_a_new_runtime() {
  test_runtime rt({.max_streams = 2});
  const graph filling(rt, fill);
  const auto data = rt.make_buffer<word>(64);
  rt.with(overwrites(data)).launch(filling(word{4}));
  EXPECT_TRUE(all_equal(data, 4));
}

TEST_F(on_cuda, foreign_graph_captures_survive_in_every_mode) {
  cudaStream_t foreign = nullptr;
  ASSERT_EQ(cudaStreamCreateWithFlags(&foreign, cudaStreamNonBlocking), cudaSuccess);
  std::size_t count = 1000;
  for (const auto mode :
       {cudaStreamCaptureModeGlobal, cudaStreamCaptureModeThreadLocal, cudaStreamCaptureModeRelaxed}) {
    ASSERT_EQ(cudaStreamBeginCapture(foreign, mode), cudaSuccess);
    busy({backend_kind::cuda, foreign}, 1us);
    count *= 10;  // so that the pools must grow each time
    on_threads(8, [&](std::size_t thread) { round_trip(count + thread); });
    round_trip(count);
    replay_on_a_new_runtime();
    cudaGraph_t graph = nullptr;
    ASSERT_EQ(cudaStreamEndCapture(foreign, &graph), cudaSuccess);
    std::size_t nodes = 0;
    EXPECT_EQ(cudaGraphGetNodes(graph, nullptr, &nodes), cudaSuccess);
    EXPECT_EQ(nodes, 1U);
    cudaGraphDestroy(graph);
  }
  cudaStreamDestroy(foreign);
}

TEST(second_gpu, is_used_from_new_threads_without_touching_the_first) {
  int devices = 0;
  if (cudaGetDeviceCount(&devices) != cudaSuccess || devices < 2)
    GTEST_SKIP() << "skipped: this test needs two GPUs";
  TASUKI_EXPECT_IN_CHILD([] {
    test_runtime rt({.device = 1});
    on_threads(4, [&](std::size_t) {
      const auto data = rt.make_buffer<word>(64);
      rt.with(writes(data)).launch([](stream s, words to) { add(s, to, 1); });
      rt.with(writes(data)).submit([](stream s, words to) { add(s, to, 1); });
      EXPECT_TRUE(all_equal(data, 2));
      int current = -1;
      EXPECT_EQ(cudaGetDevice(&current), cudaSuccess);
      EXPECT_EQ(current, 0);
    });
    void* entry = nullptr;
    ASSERT_EQ(detail::cuda::compat::driver_entry_point("cuDevicePrimaryCtxGetState", &entry, 7000),
              cudaSuccess);
    unsigned flags = 0;
    int active = 1;
    EXPECT_EQ(reinterpret_cast<PFN_cuDevicePrimaryCtxGetState_v7000>(entry)(0, &flags, &active), CUDA_SUCCESS);
    EXPECT_EQ(active, 0);
  });
}

TEST(without_a_gpu, asking_for_cuda_says_why_there_is_none) {
  int devices = 0;
  if (cudaGetDeviceCount(&devices) == cudaSuccess) GTEST_SKIP() << "skipped: this machine has a GPU";
  const auto ask = [] { const runtime rt({.backend = backend_kind::cuda}); };
  EXPECT_EQ(code_of(ask), errc::unsupported);
  EXPECT_TRUE(contains(text_of(ask), "no GPU can be used"));
}

}  // namespace
}  // namespace tasuki::testing::guest_test
