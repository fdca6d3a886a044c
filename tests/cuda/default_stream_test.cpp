// What a body puts on a default stream belongs to its job.

#include <cudaTypedefs.h>
#include <cuda_runtime_api.h>

#include <stdexcept>

#include "backend/cuda/compat.hpp"
#include "cuda/strays.hpp"
#include "support/batches.hpp"

namespace tasuki::testing::default_stream_test {
namespace {

constexpr options small{.max_streams = 10, .max_jobs_per_stream = 16};

auto both_meanings() { return ::testing::Values(legacy_strays(), per_thread_strays()); }
std::string name_of_meaning(const ::testing::TestParamInfo<strays>& each) { return each.param.name; }

class default_stream : public ::testing::TestWithParam<strays> {
 protected:
  void SetUp() override {
    TASUKI_SKIP_WITHOUT_GPU();
    GetParam().preload_kernels(rt_);
  }

  test_runtime rt_{small};
  buffer<word> data_ = rt_.make_buffer<word>(64);
};
INSTANTIATE_TEST_SUITE_P(null_stream, default_stream, both_meanings(), name_of_meaning);

TEST_P(default_stream, work_follows_the_predecessors_and_keeps_its_place_in_the_body) {
  for (const stray& way : GetParam().ways) {
    SCOPED_TRACE(way.name);
    const gate slow;
    rt_.with(overwrites(data_)).launch([&](stream s, words to) {
      slow.hold(s);
      fill(s, to, 5);
    });
    const job forgetful = rt_.with(writes(data_)).submit([&](stream s, words to) {
      way.add_one(to);
      mix(s, to, {}, 0);
      way.add_one(to);
    });
    EXPECT_FALSE(forgetful.wait_for(20ms));
    slow.open();
    forgetful.wait();
    EXPECT_TRUE(all_equal(data_, (6 * 3) + 1));
  }
}

TEST_P(default_stream, a_fill_follows_the_upload) {
  const auto large = rt_.make_buffer<word>(16 << 20);
  assign(large, 7);
  rt_.with(writes(large)).launch([&](stream, words to) { GetParam().clear(to); });
  EXPECT_TRUE(all_equal(large, 0));
}

TEST_P(default_stream, the_job_ends_after_the_work_also_if_its_body_throws) {
  for (const bool throws : {false, true}) {
    const gate slow;
    const job forgetful = rt_.with().submit([&](stream) {
      GetParam().hold(slow.flags());
      if (throws) throw std::range_error("late");
    });
    ASSERT_TRUE(slow.reached());
    EXPECT_FALSE(forgetful.wait_for(20ms));
    slow.open();
    EXPECT_EQ(code_of([&] { forgetful.wait(); }), throws ? errc::job_failed : errc{});
  }
}

TEST_P(default_stream, a_foreign_stream_and_a_batch_take_their_strays_along) {
  cudaStream_t foreign = nullptr;
  ASSERT_EQ(cudaStreamCreateWithFlags(&foreign, cudaStreamNonBlocking), cudaSuccess);
  const auto add_one = GetParam().ways.front().add_one;
  const mixer batched(rt_, {}, [&](stream, batch<mix_job> jobs) { add_one(jobs[0].to); });
  const gate slow;
  rt_.with(writes(data_)).launch_on(foreign, [&](stream s, words to) {
    slow.hold(s);
    fill(s, to, 5);
    add_one(to);
  });
  const job last = batched.submit(data_, 0);
  EXPECT_FALSE(last.wait_for(20ms));
  slow.open();
  EXPECT_TRUE(all_equal(data_, 7 * 3));
  cudaStreamDestroy(foreign);
}

const stray* way_in_graph = nullptr;
std::atomic<int> graph_calls{0};

TEST_P(default_stream, in_a_graph_it_is_done_once_in_every_job) {
  for (const stray& way : GetParam().ways) {
    SCOPED_TRACE(way.name);
    way_in_graph = &way;
    graph_calls = 0;
    const graph pipeline(rt_, [](stream s, words to) {
      ++graph_calls;
      add(s, to, 10);
      way_in_graph->add_one(to);
      mix(s, to, {}, 0);
    });
    assign(data_, 0);
    word expected = 0;
    for (int i = 0; i != 6; ++i) {
      rt_.with(writes(data_)).launch(pipeline());
      expected = (expected + 11) * 3;
    }
    EXPECT_TRUE(all_equal(data_, expected));
    EXPECT_EQ(graph_calls, 6);
  }
}

TEST_P(default_stream, in_a_capture_that_cannot_be_kept_it_is_done_once_too) {
  static cudaEvent_t event = nullptr;
  ASSERT_EQ(cudaEventCreate(&event), cudaSuccess);
  way_in_graph = &GetParam().ways.front();
  const graph with_event(rt_, [](stream s, words to) {
    add(s, to, 10);
    EXPECT_EQ(cudaEventRecord(event, s), cudaSuccess);
    EXPECT_EQ(cudaStreamWaitEvent(nullptr, event), cudaSuccess);
    way_in_graph->add_one(to);
  });
  const graph with_pageable_copy(rt_, [](stream s, words to) {
    word first = 0;
    add(s, to, 10);
    EXPECT_EQ(cudaMemcpyAsync(&first, to.data(), sizeof first, cudaMemcpyDeviceToHost, s), cudaSuccess);
    way_in_graph->add_one(to);
    add(s, to, 100);
  });
  for (int i = 0; i != 3; ++i) {
    rt_.with(writes(data_)).launch(with_event());
    rt_.with(writes(data_)).launch(with_pageable_copy());
  }
  EXPECT_TRUE(all_equal(data_, 3 * (11 + 111)));
  cudaEventDestroy(event);
}

TEST_P(default_stream, a_later_call_that_no_hook_sees_belongs_to_the_job_too) {
  void* entry = nullptr;
  ASSERT_EQ(detail::cuda::compat::driver_entry_point("cuStreamWaitEvent", &entry, 3020), cudaSuccess);
  cudaStream_t other = nullptr;
  cudaEvent_t opened = nullptr;
  ASSERT_EQ(cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking), cudaSuccess);
  ASSERT_EQ(cudaEventCreate(&opened), cudaSuccess);
  const gate slow;
  slow.hold({backend_kind::cuda, other});
  ASSERT_EQ(cudaEventRecord(opened, other), cudaSuccess);
  const job forgetful = rt_.with(writes(data_)).launch([&](stream, words to) {
    GetParam().ways.at(1).add_one(to);
    EXPECT_EQ(reinterpret_cast<PFN_cuStreamWaitEvent_v3020>(entry)(cudaStreamLegacy, opened, 0), CUDA_SUCCESS);
  });
  EXPECT_FALSE(forgetful.wait_for(20ms));
  slow.open();
  forgetful.wait();
  cudaEventDestroy(opened);
  cudaStreamDestroy(other);
}

class default_stream_on_cpu : public ::testing::TestWithParam<strays> {};
INSTANTIATE_TEST_SUITE_P(null_stream, default_stream_on_cpu, both_meanings(), name_of_meaning);

TEST_P(default_stream_on_cpu, fails_the_job_as_unsupported) {
  runtime rt({.backend = backend_kind::cpu, .max_streams = 5});
  const auto data = rt.make_buffer<word>(64);
  const graph pipeline(rt, [](stream, words to) { way_in_graph->add_one(to); });
  for (const stray& way : GetParam().ways) {
    SCOPED_TRACE(way.name);
    way_in_graph = &way;
    const auto call = rt.with(overwrites(data));
    const auto body = [&](stream, words to) { way.add_one(to); };
    EXPECT_EQ(code_of([&] { call.launch(body); }), errc::unsupported);
    EXPECT_EQ(code_of([&] { call.submit(body).wait(); }), errc::unsupported);
    EXPECT_EQ(code_of([&] { call.launch(pipeline()); }), errc::unsupported);
    EXPECT_EQ(code_of([&] { return data.host_read(); }), errc::dependency_failed);
  }
  cudaGetLastError();
}

}  // namespace
}  // namespace tasuki::testing::default_stream_test
