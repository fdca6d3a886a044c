// The hooks and the CUDA backend together, against the mock. tests/cuda asks the same of a GPU.

#include <cuda_runtime_api.h>

#include <future>
#include <optional>
#include <stdexcept>

#include "hooks/state.hpp"
#include "mock_cuda.hpp"
#include "support/support.hpp"

namespace tasuki::testing {
namespace {

using bytes = device_span<unsigned char>;
using mock_cuda::take_trail;
using steps = std::vector<std::string>;

class hooked : public ::testing::Test {
 protected:
  hooked() {
    rt_.with(writes(data_)).launch(nothing).wait();
    take_trail();
  }

  runtime rt_{{.backend = backend_kind::cuda, .max_streams = 5}};
  buffer<unsigned char> data_ = rt_.make_buffer<unsigned char>(64);
};

TEST_F(hooked, a_stray_call_is_tied_on_both_sides_and_once_more_at_the_end) {
  rt_.with(writes(data_)).launch([](stream, bytes to) {
    cudaMemsetAsync(to.data(), 1, 1, cudaStreamPerThread);
  });
  EXPECT_EQ(take_trail(), (steps{"record own", "wait per-thread", "fill per-thread", "record per-thread",
                                 "wait own", "record per-thread", "wait own"}));
}

TEST_F(hooked, a_named_stream_and_a_call_outside_a_body_get_nothing_more) {
  unsigned char byte = 0;
  rt_.with(writes(data_)).launch([](stream s, bytes to) { cudaMemsetAsync(to.data(), 1, 1, s); });
  cudaMemsetAsync(&byte, 1, 1, nullptr);
  EXPECT_EQ(take_trail(), (steps{"fill own", "fill legacy"}));
}

TEST_F(hooked, a_stray_call_ends_a_capture_first_and_the_body_is_not_called_again) {
  const graph pipeline(rt_, [](stream s, bytes to) {
    cudaMemsetAsync(to.data(), 1, 1, s);
    cudaMemsetAsync(to.data(), 2, 1, nullptr);
  });
  rt_.with(writes(data_)).launch(pipeline());
  EXPECT_EQ(take_trail(), (steps{"begin own", "fill own", "end own", "graph own", "record own", "wait legacy",
                                 "fill legacy", "record legacy", "wait own", "record legacy", "wait own"}));
  EXPECT_EQ(detail::hooks::shared->captures, 0);
}

TEST_F(hooked, a_stray_call_is_left_out_of_a_capture_that_is_discarded) {
  const graph pipeline(rt_, [](stream s, bytes to) {
    cudaEventRecord(nullptr, s);
    cudaMemsetAsync(to.data(), 2, 1, nullptr);
  });
  rt_.with(writes(data_)).launch(pipeline());
  const steps trail = take_trail();
  EXPECT_EQ(std::ranges::count(trail, "fill legacy"), 1);
  EXPECT_EQ(std::ranges::count(trail, "graph own"), 0);
}

TEST_F(hooked, a_bad_launch_fails_its_job_whoever_clears_the_error_and_is_never_cached) {
  const graph bad(rt_, [](stream s) {
    cudaLaunchKernel(nullptr, dim3(1), dim3(4096), nullptr, 0, s);
    cudaGetLastError();
  });
  for (int i = 0; i != 3; ++i) EXPECT_EQ(code_of([&] { rt_.with().launch(bad()); }), errc::job_failed);
  rt_.with().launch(nothing).wait();
}

TEST_F(hooked, a_refused_call_that_has_no_hook_fails_its_job_and_is_never_cached) {
  const auto careless = [](stream) { mock_cuda::set_last_error(); };
  EXPECT_EQ(code_of([&] { rt_.with().launch(careless); }), errc::job_failed);
  const graph bad(rt_, careless);
  for (int i = 0; i != 3; ++i) EXPECT_EQ(code_of([&] { rt_.with().launch(bad()); }), errc::job_failed);
}

TEST_F(hooked, an_error_from_before_a_body_is_not_the_bodys) {
  mock_cuda::set_last_error();
  rt_.with().launch([](stream) { EXPECT_EQ(cudaGetLastError(), cudaSuccess); }).wait();
}

TEST_F(hooked, an_open_capture_is_ended_and_fails_its_job) {
  const auto careless = [](stream s) { cudaStreamBeginCapture(s, cudaStreamCaptureModeGlobal); };
  EXPECT_TRUE(contains(text_of([&] { rt_.with().launch(careless); }), "left a stream capture open"));
  EXPECT_EQ(take_trail(), (steps{"begin own", "end own"}));
}

TEST_F(hooked, a_synchronisation_waits_for_a_capture_and_no_other_begins_meanwhile) {
  static std::atomic<int> stage;
  stage = 0;
  const graph held(rt_, [](stream) {
    stage = 1;
    EXPECT_TRUE(eventually([] { return stage == 2; }));
  });
  const job capturing = rt_.with().submit(held());
  ASSERT_TRUE(eventually([] { return stage == 1; }));
  auto status = std::async(std::launch::async, [] { return cudaDeviceSynchronize(); });
  EXPECT_TRUE(eventually([] { return detail::hooks::shared->synchronisations != 0; }));
  rt_.with().launch(graph(rt_, [](stream) {})());
  EXPECT_EQ(rt_.stats().graph_fallbacks, 1U);
  stage = 2;
  EXPECT_EQ(status.get(), cudaSuccess);
  capturing.wait();
}

TEST_F(hooked, a_fault_of_other_code_shows_in_the_health_of_an_idle_runtime) {
  EXPECT_TRUE(rt_.health());
  mock_cuda::fail_next_stream_query();
  EXPECT_FALSE(rt_.health());
}

TEST_F(hooked, the_default_stream_of_another_context_is_refused) {
  mock_cuda::make_own_context_current();
  EXPECT_EQ(code_of([&] { rt_.follow_stream(nullptr); }), errc::invalid_argument);
  mock_cuda::make_current(1);
  rt_.follow_stream(nullptr).wait();
  mock_cuda::make_current(0);
}

TEST_F(hooked, memory_that_is_shorter_than_claimed_is_not_adopted) {
  void* memory = nullptr;
  cudaMalloc(&memory, 64);
  char* const first = static_cast<char*>(memory);
  EXPECT_EQ(code_of([&] { return rt_.adopt(first + 1, 64, nullptr); }), errc::invalid_argument);
  EXPECT_EQ(code_of([&] { return rt_.adopt(first + 1, 63, nullptr); }), errc{});
  rt_.shutdown();
  cudaFree(memory);
}

TEST(reset, waits_for_a_body_ends_only_its_devices_runtimes_and_no_handle_is_used_again) {
  runtime other({.backend = backend_kind::cuda, .device = 1, .max_streams = 5});
  {
    runtime rt({.backend = backend_kind::cuda, .max_streams = 5});
    const auto data = rt.make_buffer<unsigned char>(64, {.placement = placement::device});
    const auto lease = data.host_write();
    std::atomic<int> stage{0};
    const job running = rt.with().submit([&](stream) {
      stage = 1;
      EXPECT_TRUE(eventually([&] { return stage == 2; }));
    });
    ASSERT_TRUE(eventually([&] { return stage == 1; }));
    auto status = std::async(std::launch::async, [] { return cudaDeviceReset(); });
    EXPECT_TRUE(eventually([&] { return !rt.health(); }));
    EXPECT_FALSE(mock_cuda::take_calls_on(0).contains("cudaDeviceReset"));
    stage = 2;
    EXPECT_EQ(status.get(), cudaSuccess);
    EXPECT_TRUE(mock_cuda::take_calls_on(0).contains("cuMemUnmap")) << "the pool's memory";
    EXPECT_EQ(code_of([&] { running.wait(); }), errc::device_lost);
    EXPECT_EQ(code_of([&] { rt.with().launch(nothing); }), errc::device_lost);
    lease[0] = 1;
  }
  EXPECT_EQ(mock_cuda::take_calls_on(0), std::set<std::string>{});
  other.with().launch(nothing).wait();
}

TEST(reset, that_waits_for_one_runtime_does_not_hold_up_the_end_of_another) {
  runtime rt({.backend = backend_kind::cuda, .max_streams = 5});
  std::optional<runtime> other(options{.backend = backend_kind::cuda, .device = 1, .max_streams = 5});
  std::atomic<int> stage{0};
  const job running = rt.with().submit([&](stream) {
    stage = 1;
    EXPECT_TRUE(eventually([&] { return stage == 2; }));
  });
  ASSERT_TRUE(eventually([&] { return stage == 1; }));
  auto status = std::async(std::launch::async, [] { return cudaDeviceReset(); });
  EXPECT_TRUE(eventually([&] { return !rt.health(); }));
  other.reset();
  stage = 2;
  EXPECT_EQ(status.get(), cudaSuccess);
  EXPECT_EQ(code_of([&] { running.wait(); }), errc::device_lost);
}

TEST(reset, that_no_hook_saw_ends_the_runtime_at_its_next_call) {
  runtime rt({.backend = backend_kind::cuda, .max_streams = 5});
  mock_cuda::reset_unseen(0);
  mock_cuda::take_calls_on(0);
  EXPECT_EQ(code_of([&] { rt.with().launch(nothing); }), errc::device_lost);
  EXPECT_EQ(mock_cuda::take_calls_on(0), std::set<std::string>{});
}

}  // namespace
}  // namespace tasuki::testing
