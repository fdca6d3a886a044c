// Other code's calls that reach the whole device: synchronising it, resetting it, faulting it, and capturing.

#include <cudaTypedefs.h>
#include <cuda_runtime_api.h>

#include <future>
#include <stdexcept>

#include "backend/cuda/compat.hpp"
#include "cuda/beside_cuda.hpp"
#include "hooks/state.hpp"

namespace tasuki::testing::whole_device_test {
namespace {

using whole_device = beside_cuda;

constexpr auto add_one = [](stream s, words to) { add(s, to, 1); };

template <class Function>
Function from_driver(const char* name, unsigned version) {
  void* address = nullptr;
  EXPECT_EQ(detail::cuda::compat::driver_entry_point(name, &address, version), cudaSuccess);
  return reinterpret_cast<Function>(address);
}

TEST_F(whole_device, a_synchronisation_waits_through_a_capture) {
  static const gate* in_body = nullptr;
  const gate capturing;
  const gate foreign;
  in_body = &capturing;
  const graph pipeline(rt_, [](stream s, words to) {
    add(s, to, 1);
    in_body->hold_this_thread();
  });
  foreign.hold({backend_kind::cuda, cudaStreamLegacy});
  const job captured = rt_.with(writes(data_)).submit(pipeline());
  ASSERT_TRUE(capturing.reached());
  auto status = std::async(std::launch::async, [] { return cudaDeviceSynchronize(); });
  EXPECT_TRUE(eventually([] { return detail::hooks::shared->synchronisations.load() != 0; }));
  capturing.open();
  EXPECT_EQ(status.wait_for(20ms), std::future_status::timeout);
  foreign.open();
  EXPECT_EQ(status.get(), cudaSuccess);
  EXPECT_TRUE(all_equal(data_, 1));
  EXPECT_EQ(rt_.stats().graph_captures, 1U);
}

TEST_F(whole_device, a_graphs_own_body_may_synchronise) {
  const graph pipeline(rt_, [](stream s, words to) {
    add(s, to, 1);
    EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess);
    add(s, to, 10);
  });
  for (int i = 0; i != 3; ++i) rt_.with(writes(data_)).launch(pipeline());
  EXPECT_TRUE(all_equal(data_, 33));
}

TEST_F(whole_device, a_capture_that_a_body_leaves_open_fails_that_job_alone) {
  const auto begin_unseen = from_driver<PFN_cuStreamBeginCapture_v10010>("cuStreamBeginCapture", 10010);
  cudaStream_t own = nullptr;
  ASSERT_EQ(cudaStreamCreateWithFlags(&own, cudaStreamNonBlocking), cudaSuccess);
  const std::array<std::function<void(stream)>, 4> careless{
      [](stream s) {
        cudaStreamBeginCapture(s, cudaStreamCaptureModeThreadLocal);
        throw error(errc::job_failed, "a bad request");
      },
      [](stream s) { cudaStreamBeginCapture(s, cudaStreamCaptureModeGlobal); },
      [&](stream s) { begin_unseen(s, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL); },
      [&](stream) { cudaStreamBeginCapture(own, cudaStreamCaptureModeGlobal); }};
  for (const auto& body : careless) {
    EXPECT_EQ(code_of([&] { rt_.with().launch(body); }), errc::job_failed);
    rt_.with(writes(data_)).launch(add_one).wait();
    EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess);
  }
  EXPECT_TRUE(all_equal(data_, 4));
  EXPECT_TRUE(rt_.health());
  cudaStreamDestroy(own);
}

TEST_F(whole_device, a_bad_launch_fails_its_job_although_the_body_clears_the_error) {
  const auto hidden = [](stream s) {
    bad_launch(s);
    cudaGetLastError();
  };
  EXPECT_EQ(code_of([&] { rt_.with().launch(hidden); }), errc::job_failed);
}

TEST_F(whole_device, a_refused_allocation_fails_its_job_unless_the_body_takes_the_error) {
  for (const bool handled : {false, true}) {
    const auto body = [&](stream) {
      void* memory = nullptr;
      EXPECT_EQ(cudaMalloc(&memory, std::size_t{1} << 50), cudaErrorMemoryAllocation);
      if (handled) cudaGetLastError();
    };
    EXPECT_EQ(code_of([&] { rt_.with().launch(body); }), handled ? errc{} : errc::job_failed);
  }
}

TEST_F(whole_device, the_default_stream_of_another_context_is_refused) {
  CUcontext own = nullptr;
  ASSERT_EQ(from_driver<PFN_cuCtxCreate_v3020>("cuCtxCreate", 3020)(&own, 0, 0), CUDA_SUCCESS);
  for (CUstream_st* each : {cudaStream_t{}, cudaStreamLegacy, cudaStreamPerThread}) {
    EXPECT_EQ(code_of([&] { rt_.follow_stream(each); }), errc::invalid_argument);
    EXPECT_EQ(code_of([&] { rt_.with().launch_on(each, nothing); }), errc::invalid_argument);
  }
  rt_.with(writes(data_)).launch(add_one);
  EXPECT_TRUE(all_equal(data_, 1));
  from_driver<PFN_cuCtxDestroy_v4000>("cuCtxDestroy", 4000)(own);
}

TEST_F(whole_device, a_foreign_fault_shows_in_the_health_of_an_idle_runtime) {
  const auto scenario = [] {
    const test_runtime rt;
    EXPECT_TRUE(rt.health());
    fault({backend_kind::cuda, cudaStreamLegacy});
    EXPECT_NE(cudaStreamSynchronize(cudaStreamLegacy), cudaSuccess);
    EXPECT_FALSE(rt.health());
  };
  TASUKI_EXPECT_IN_CHILD(scenario);
}

std::size_t free_device_bytes() {
  std::size_t free = 0;
  std::size_t total = 0;
  EXPECT_EQ(cudaMemGetInfo(&free, &total), cudaSuccess);
  return free;
}

void expect_a_new_runtime_to_work() {
  test_runtime rt({.max_streams = 5});
  const auto data = rt.make_buffer<word>(8);
  rt.with(writes(data)).launch(add_one);
  EXPECT_TRUE(all_equal(data, 1));
}

TEST_F(whole_device, a_reset_ends_the_runtime_keeps_leases_and_frees_its_memory) {
  const auto scenario = [] {
    constexpr std::size_t large_bytes = std::size_t{2} << 30;
    const std::size_t at_start = free_device_bytes();
    test_runtime rt({.max_streams = 5});
    std::atomic<int> told{0};
    rt.on_device_lost([&](const health_report&) { ++told; });
    const auto large = rt.make_buffer<char>(large_bytes, {.placement = placement::device});
    const auto data = rt.make_buffer<word>(8);
    const graph replayed(rt, add_one);
    rt.with(writes(data)).launch(replayed());
    const auto result = data.host_read();
    const job queued = rt.with(writes(data)).submit(add_one);

    ASSERT_EQ(cudaDeviceReset(), cudaSuccess);
    EXPECT_EQ(result[0], 1U);
    EXPECT_EQ(code_of([&] { queued.wait(); }), errc::device_lost);
    EXPECT_EQ(code_of([&] { rt.with().launch(nothing); }), errc::device_lost);
    EXPECT_TRUE(contains(rt.health().reason, "reset"));
    EXPECT_GT(free_device_bytes() + (large_bytes / 2), at_start);
    rt.shutdown();
    EXPECT_EQ(told, 1);
    expect_a_new_runtime_to_work();
  };
  TASUKI_EXPECT_IN_CHILD(scenario);
}

TEST_F(whole_device, a_reset_amid_busy_threads_gives_right_data_or_device_lost) {
  const auto scenario = [] {
    test_runtime rt({.max_streams = 10});
    rt.on_unseen_failure(nothing);
    on_threads(5, [&](std::size_t thread) {
      if (thread == 0) {
        EXPECT_TRUE(eventually([&] { return rt.stats().jobs_succeeded > 200; }));
        EXPECT_EQ(cudaDeviceReset(), cudaSuccess);
        return;
      }
      const auto serve = [&] {
        for (;;) {
          const auto data = rt.make_buffer<word>(64);
          thread % 2 == 0 ? rt.with(writes(data)).launch(add_one) : rt.with(writes(data)).submit(add_one);
          EXPECT_TRUE(all_equal(data, 1));
        }
      };
      const errc end = code_of(serve);
      EXPECT_TRUE(end == errc::device_lost || end == errc::dependency_failed);
    });
  };
  TASUKI_EXPECT_IN_CHILD(scenario);
}

TEST_F(whole_device, a_reset_that_no_hook_sees_ends_an_idle_runtime_too) {
  const auto scenario = [] {
    for (const bool used_again : {false, true}) {
      test_runtime rt({.max_streams = 5});
      const auto data = rt.make_buffer<word>(8);
      rt.with(writes(data)).launch(add_one).wait();
      ASSERT_EQ(from_driver<PFN_cuDevicePrimaryCtxReset_v11000>("cuDevicePrimaryCtxReset", 11000)(0),
                CUDA_SUCCESS);
      if (used_again) expect_a_new_runtime_to_work();
      EXPECT_EQ(code_of([&] { rt.with(writes(data)).launch(add_one); }), errc::device_lost);
    }
  };
  TASUKI_EXPECT_IN_CHILD(scenario);
}

TEST_F(whole_device, a_body_cannot_reset_it) {
  const auto resets = [](stream) { EXPECT_EQ(cudaDeviceReset(), cudaErrorNotPermitted); };
  EXPECT_EQ(code_of([&] { rt_.with().launch(resets); }), errc::job_failed);
  EXPECT_TRUE(rt_.health());
}

}  // namespace
}  // namespace tasuki::testing::whole_device_test
