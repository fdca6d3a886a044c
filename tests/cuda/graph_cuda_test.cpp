// What only plain CUDA can do to graphs.

#include <cudaTypedefs.h>
#include <cuda_runtime_api.h>

#include <set>

#include "backend/cuda/compat.hpp"
#include "cuda/beside_cuda.hpp"
#include "support/batches.hpp"

namespace tasuki::testing::graph_cuda_test {
namespace {

using graphs_on_cuda = beside_cuda;

bool is_capturing(stream s) {
  cudaStreamCaptureStatus status{};
  return cudaStreamIsCapturing(s, &status) == cudaSuccess && status == cudaStreamCaptureStatusActive;
}

/// As a module without the library would.
void synchronise_unseen() {
  void* entry = nullptr;
  ASSERT_EQ(cudaSetDevice(0), cudaSuccess);
  ASSERT_EQ(detail::cuda::compat::driver_entry_point("cuCtxSynchronize", &entry, 2000), cudaSuccess);
  reinterpret_cast<PFN_cuCtxSynchronize_v2000>(entry)();
}

TEST_F(graphs_on_cuda, a_capture_that_another_thread_breaks_falls_back) {
  const graph pipeline(rt_, [](stream s, words to, bool disturbed) {
    add(s, to, 1);
    if (disturbed && is_capturing(s)) std::jthread(synchronise_unseen).join();
    add(s, to, 10);
  });
  rt_.with(writes(data_)).launch(pipeline(true));
  EXPECT_EQ(rt_.stats().graph_fallbacks, 1U);
  rt_.with(writes(data_)).launch(pipeline(false));
  EXPECT_EQ(rt_.stats().graph_captures, 1U);
  EXPECT_TRUE(all_equal(data_, 22));
}

TEST_F(graphs_on_cuda, a_bad_launch_in_or_before_a_graph_fails_every_job) {
  const graph bad(rt_, bad_launch);
  const graph good(rt_, add);
  for (word i = 0; i != 3; ++i) {
    EXPECT_EQ(code_of([&] { rt_.with().launch(bad()); }), errc::job_failed);
    const auto bad_then_good = [&](stream s, words to) {
      bad_launch(s);
      good(i)(s, to);
    };
    EXPECT_EQ(code_of([&] { rt_.with(overwrites(data_)).launch(bad_then_good); }), errc::job_failed);
  }
}

void copy_by_cuda(stream s, word* to, const word* from, std::size_t count) {
  EXPECT_EQ(cudaMemcpyAsync(to, from, count * sizeof(word), cudaMemcpyDefault, s), cudaSuccess);
}

TEST_F(graphs_on_cuda, a_copy_from_pageable_memory_falls_back) {
  const graph uploading(rt_, [](stream s, words to, word value) {
    static std::array<word, 256> source;  // stands for a local, whose end could go unnoticed
    source.fill(value);
    copy_by_cuda(s, to.data(), source.data(), source.size());
    source.fill(0xbad);
  });
  for (int i = 0; i != 3; ++i) {
    rt_.with(overwrites(data_)).launch(uploading(word{7}));
    EXPECT_TRUE(all_equal(data_, 7));
  }
  EXPECT_EQ(rt_.stats().graph_fallbacks, 3U);
}

TEST_F(graphs_on_cuda, a_copy_to_pageable_memory_falls_back) {
  static word result;
  const graph downloading(rt_, [](stream s, const_words from) { copy_by_cuda(s, &result, from.data(), 1); });
  assign(data_, 7);
  result = 0;
  rt_.with(reads(data_)).launch(downloading()).wait();
  EXPECT_EQ(result, 7U);
  EXPECT_EQ(rt_.stats().graph_fallbacks, 1U);
}

TEST_F(graphs_on_cuda, a_host_function_falls_back) {
  // Such a function mostly frees its argument, which a replay would hand it again.
  static std::atomic<int> calls;
  calls = 0;
  const graph calling(rt_, [](stream s) {
    const auto count = [](void* counter) { ++*static_cast<std::atomic<int>*>(counter); };
    EXPECT_EQ(cudaLaunchHostFunc(s, count, &calls), cudaSuccess);
  });
  for (int i = 0; i != 3; ++i) rt_.with().launch(calling()).wait();
  EXPECT_EQ(calls, 3);
  EXPECT_EQ(rt_.stats().graph_fallbacks, 3U);
}

TEST_F(graphs_on_cuda, memory_that_the_body_allocates_in_stream_order_is_replayed) {
  const graph through_scratch(rt_, [](stream s, words to) {
    void* memory = nullptr;
    ASSERT_EQ(cudaMallocAsync(&memory, to.size() * sizeof(word), s), cudaSuccess);
    const words scratch(static_cast<word*>(memory), to.size());
    EXPECT_EQ(cudaMemsetAsync(memory, 0, to.size() * sizeof(word), s), cudaSuccess);
    mix(s, scratch, to, 1);
    copy_by_cuda(s, to.data(), scratch.data(), to.size());
    EXPECT_EQ(cudaFreeAsync(memory, s), cudaSuccess);
  });
  for (int i = 0; i != 5; ++i) rt_.with(writes(data_)).launch(through_scratch()).wait();
  EXPECT_TRUE(all_equal(data_, 5));
  EXPECT_EQ(rt_.stats().graph_fallbacks, 0U);
  EXPECT_EQ(rt_.stats().graph_replays, 4U);
}

void with_scratch(stream s, words to, std::size_t bytes) {
  void* memory = nullptr;
  ASSERT_EQ(cudaMallocAsync(&memory, bytes, s), cudaSuccess);
  EXPECT_EQ(cudaMemsetAsync(memory, 0, bytes, s), cudaSuccess);
  add(s, to, 1);
  EXPECT_EQ(cudaFreeAsync(memory, s), cudaSuccess);
}

TEST_F(graphs_on_cuda, what_the_body_allocates_counts_against_the_limit_and_goes_back) {
  constexpr std::size_t scratch = std::size_t{128} << 20;
  const auto kept_by_driver = [] {
    std::uint64_t bytes = 0;
    EXPECT_EQ(cudaDeviceGetGraphMemAttribute(0, cudaGraphMemAttrReservedMemCurrent, &bytes), cudaSuccess);
    return bytes;
  };
  test_runtime rt({.max_streams = 4, .max_device_bytes = 2 * scratch});
  const auto data = rt.make_buffer<word>(8, {.placement = placement::mapped});
  {
    const graph work(rt, with_scratch);
    for (const std::size_t bytes : {scratch / 2, scratch, scratch})
      rt.with(writes(data)).launch(work(bytes)).wait();
    EXPECT_EQ(rt.stats().device.pooled, scratch);
    EXPECT_GE(kept_by_driver(), scratch);
    EXPECT_EQ(code_of([&] { rt.with(writes(data)).launch(work(3 * scratch)); }), errc::out_of_memory);
  }
  EXPECT_TRUE(eventually([&] { return rt.stats().device.pooled == 0 && kept_by_driver() == 0; }));
}

TEST_F(graphs_on_cuda, a_body_that_keeps_what_it_allocates_runs_every_time) {
  // The driver refuses to launch such a graph again until the memory is freed.
  static std::vector<void*> kept;
  kept.clear();
  const graph keeping(rt_, [](stream s, words to) {
    ASSERT_EQ(cudaMallocAsync(&kept.emplace_back(), 256, s), cudaSuccess);
    add(s, to, 1);
  });
  for (int i = 0; i != 4; ++i) rt_.with(writes(data_)).launch(keeping()).wait();
  EXPECT_TRUE(all_equal(data_, 4));
  EXPECT_EQ(std::set(kept.begin(), kept.end()).size(), 4U);
  const auto bad_then_refused = [&](stream s, words to) {
    bad_launch(s);
    keeping()(s, to);
  };
  EXPECT_EQ(code_of([&] { rt_.with(writes(data_)).launch(bad_then_refused); }), errc::job_failed);
  for (void* each : kept) EXPECT_EQ(cudaFree(each), cudaSuccess);
}

void copy_and_add_one(stream s, const_words from, words to) {
  copy_by_cuda(s, to.data(), from.data(), to.size());
  add(s, to, 1);
}

void fill_and_add_one(stream s, const_words from, words to) {
  EXPECT_EQ(cudaMemsetAsync(to.data(), 0, to.size_bytes(), s), cudaSuccess);
  copy(s, to, from);
  add(s, to, 1);
}

class graphs_over_freed_memory : public graphs_on_cuda, public ::testing::WithParamInterface<placement> {
 protected:
  using adding = graph<void(stream, const_words, words)>;
  static constexpr word rounds = 6;

  /// Checks the graph twice on new buffers, whose memory then goes back to the driver.
  void run_and_free(const adding& one_more) {
    constexpr std::size_t count = 1U << 20;
    {
      const auto from = rt_.make_buffer<word>(count, {.placement = GetParam()});
      const auto to = rt_.make_buffer<word>(count, {.placement = GetParam()});
      const auto call = rt_.with(reads(from), overwrites(to));
      call.launch([&](stream, auto a, auto b) { addresses_.emplace(a.data(), b.data()); }).wait();
      for (int i = 0; i != 2; ++i) {
        assign(from, value_ += 10);
        call.launch(one_more()).wait();
        EXPECT_TRUE(all_equal(to, value_ + 1));
      }
    }
    ASSERT_TRUE(eventually([&] {
      rt_.trim();
      return rt_.stats().device.pooled + rt_.stats().pinned.pooled == 0;
    }));
  }

  void expect_a_capture_each_round(const adding& one_more) {
    for (word round = 0; round != rounds; ++round) run_and_free(one_more);
    EXPECT_EQ(rt_.stats().graph_captures, rounds);
    EXPECT_EQ(rt_.stats().graph_replays, rounds);
    if (addresses_.size() == rounds) GTEST_SKIP() << "skipped: the driver gave no address twice";
  }

  word value_ = 0;
  std::set<std::pair<const word*, const word*>> addresses_;
};
INSTANTIATE_TEST_SUITE_P(placements, graphs_over_freed_memory, all_placements(), placement_name);

TEST_P(graphs_over_freed_memory, a_copy_is_captured_again_at_the_same_address) {
  expect_a_capture_each_round({rt_, copy_and_add_one});
}

TEST_P(graphs_over_freed_memory, a_fill_is_captured_again_at_the_same_address) {
  expect_a_capture_each_round({rt_, fill_and_add_one});
}

class graphs_and_eviction : public ::testing::Test {
 protected:
  static constexpr std::size_t page_bytes = std::size_t{2} << 20;
  static constexpr std::size_t page_words = page_bytes / sizeof(word);

  void SetUp() override { TASUKI_SKIP_WITHOUT_GPU(); }

  buffer<word> make(std::size_t pages) {
    return rt_.make_buffer<word>(pages * page_words, {.placement = placement::evictable});
  }

  test_runtime rt_{{.max_streams = 5, .max_device_bytes = 6 * page_bytes}};
};

TEST_F(graphs_and_eviction, a_copy_stays_right_when_a_page_in_its_middle_has_been_evicted) {
  const graph<void(stream, const_words, words)> one_more(rt_, copy_and_add_one);
  const auto from = make(3);
  const auto to = make(3);
  const auto other = make(1);
  for (word round = 1; round != 4; ++round) {
    assign(from, round);
    rt_.with(reads(from), overwrites(to)).launch(one_more());
    EXPECT_TRUE(all_equal(to, round + 1));
    rt_.with(reads(from.slice(0, 1)), reads(from.slice(2 * page_words, 1)), reads(to), writes(other))
        .launch(nothing)
        .wait();
  }
}

TEST_F(graphs_and_eviction, pages_make_way_for_what_a_body_allocates) {
  const auto all = make(6);
  rt_.with(writes(all)).launch(nothing).wait();
  const graph allocating(rt_, [](stream s) {
    void* scratch = nullptr;
    cudaMallocAsync(&scratch, 2 * page_bytes, s);
    cudaMemsetAsync(scratch, 0, 2 * page_bytes, s);
    cudaFreeAsync(scratch, s);
  });
  rt_.with().launch(allocating()).wait();
  EXPECT_EQ(rt_.stats().graph_captures, 1U);
  EXPECT_LE(rt_.stats().device.used, 6 * page_bytes);
}

}  // namespace
}  // namespace tasuki::testing::graph_cuda_test
