// The small result of a graph that is still running comes back by a kernel, and no other does.

#include <cstdlib>
#include <cstring>
#include <numeric>

#include "checking/findings.hpp"
#include "support/batches.hpp"
#include "support/spy.hpp"

namespace tasuki::testing {
namespace {

using octets = device_span<unsigned char>;

constexpr std::size_t most_words = (64 << 10) / sizeof(word);

std::vector<word> counting(std::size_t count) {
  std::vector<word> made(count);
  std::iota(made.begin(), made.end(), 1);
  return made;
}

void copy_after_gate(stream s, const_words from, words to, gate_words* flags) {
  hold_stream(s, flags);
  copy(s, to, from);
}

/// A runtime, and a graph that waits at a gate and then writes 1, 2, 3 and so on.
struct gated_graph {
  explicit gated_graph(const options& settings = {.max_streams = 10}) : rt(settings) {
    const auto all = numbers.host_overwrite();
    std::iota(all.begin(), all.end(), 1);
  }

  job launch(const buffer<word>& to, const gate& at) {
    return rt->with(reads(numbers), overwrites(to)).launch(copying(at.flags()));
  }

  /// Opens the gate once `read` is waiting, and gives the number of its downloads that were kernels.
  std::size_t kernels_of(const gate& running, const std::function<void()>& read) {
    const std::size_t before = rt.calls(operation::download_by_kernel);
    const std::jthread opener([&] {
      EXPECT_TRUE(blocked_threads(*rt, 1));
      running.open();
    });
    read();
    return rt.calls(operation::download_by_kernel) - before;
  }

  std::size_t kernels_of(const gate& running, const buffer<word>& result) {
    return kernels_of(running, [&] { EXPECT_EQ(contents(result), counting(result.size())); });
  }

  void expect_exact_ranges() {
    for (const placement where : {placement::mirrored, placement::device}) {
      for (const std::size_t count : std::array<std::size_t, 6>{1, 255, 256, 257, 1000, most_words}) {
        SCOPED_TRACE(count);
        const auto whole = rt->make_buffer<word>(3 + count + 300, {.placement = where});
        assign(whole, 9);
        ASSERT_TRUE(eventually([&] { return rt.at_rest(); }));  // so that no upload counts as in flight
        const gate running;
        launch(whole.slice(3, count), running);
        EXPECT_EQ(kernels_of(running, whole.slice(3, count)), 1U);
        EXPECT_TRUE(all_equal(whole.slice(0, 3), 9));
        EXPECT_TRUE(all_equal(whole.slice(3 + count, 300), 9));
      }
    }
  }

  spied_runtime rt;
  buffer<word> numbers = rt->make_buffer<word>(most_words + 1);
  buffer<word> out = rt->make_buffer<word>(100);
  graph<decltype(copy_after_gate)> copying{*rt, copy_after_gate};
};

class graph_result : public ::testing::Test, public gated_graph {};

TEST_F(graph_result, a_kernel_brings_back_just_the_range) { expect_exact_ranges(); }

TEST_F(graph_result, a_range_may_begin_and_end_at_any_byte) {
  const graph as_bytes(*rt, [](stream s, const_words from, octets to, gate_words* flags) {
    copy_after_gate(s, from, {reinterpret_cast<word*>(to.data()), to.size() / sizeof(word)}, flags);
  });
  std::array<unsigned char, 64> expected{};
  std::memcpy(expected.data(), counting(16).data(), expected.size());
  for (const placement where : {placement::mirrored, placement::device}) {
    for (const std::size_t first : {4U, 5U, 6U}) {
      for (const std::size_t count : {1U, 8U, 9U}) {
        const auto bytes = rt->make_buffer<unsigned char>(expected.size(), {.placement = where});
        const gate running;
        rt->with(reads(numbers), overwrites(bytes)).launch(as_bytes(running.flags()));
        const auto read = [&] {
          const auto part = bytes.slice(first, count).host_read();
          EXPECT_TRUE(std::ranges::equal(part, std::span(expected).subspan(first, count)));
        };
        EXPECT_EQ(kernels_of(running, read), 1U) << "the backend is asked, and decides";
      }
    }
  }
}

TEST_F(graph_result, a_finished_one_needs_no_room_on_the_device) {
  const gate passed;
  passed.open();
  launch(out, passed).wait();
  EXPECT_EQ(contents(out), counting(out.size()));
  EXPECT_EQ(rt.calls(operation::download_by_kernel), 0U);
}

TEST_F(graph_result, no_kernel_competes_with_other_work) {
  const gate running;
  const gate rival;
  launch(out, running);
  std::jthread([&] { rt->with().launch(rival.body()); }).join();
  EXPECT_EQ(kernels_of(running, out), 0U);
}

TEST_F(graph_result, an_ordinary_job_after_the_graph_gets_no_kernel) {
  const gate running;
  launch(out, running);
  rt->with(writes(out)).launch(nothing);
  EXPECT_EQ(kernels_of(running, out), 0U);
}

TEST_F(graph_result, a_large_one_gets_no_kernel) {
  const auto large = rt->make_buffer<word>(most_words + 1);
  const gate running;
  launch(large, running);
  EXPECT_EQ(kernels_of(running, large), 0U);
}

TEST_F(graph_result, a_lease_on_more_than_three_gets_no_kernel) {
  const graph filling(*rt, [](stream s, const std::vector<words>& all, gate_words* flags) {
    hold_stream(s, flags);
    for (const words each : all) fill(s, each, 5);
  });
  for (const std::size_t count : {3U, 4U}) {
    const auto results = make_buffers(*rt, count);
    const gate running;
    rt->with(overwrites(results)).launch(filling(running.flags()));
    const auto read = [&] { static_cast<void>(rt->with(reads(results)).lease()); };
    EXPECT_EQ(kernels_of(running, read), count == 3 ? 3U : 0U);
    for (const auto& each : results) EXPECT_TRUE(all_equal(each, 5));
  }
}

TEST_F(graph_result, is_not_lost_if_the_kernel_is_refused) {
  const gate running;
  launch(out, running);
  rt.fail_next(operation::download_by_kernel);
  EXPECT_EQ(code_of([&] { static_cast<void>(rt->with(reads(out)).timeout(10s).lease()); }), errc::job_failed);
  running.open();
  EXPECT_EQ(contents(out), counting(out.size()));
}

TEST(checked_graph_result, is_in_order) {
  const findings found;
  gated_graph(checked).expect_exact_ranges();
  EXPECT_EQ(found.count(), 0);
}

// NOLINTBEGIN(concurrency-mt-unsafe): no other thread reads these
TEST(graph_result_on_cuda, comes_back_where_the_driver_may_not_compile) {
  TASUKI_SKIP_WITHOUT_GPU();
  const std::array switches{"CUDA_DISABLE_PTX_JIT", "CUDA_CACHE_DISABLE"};
  for (const char* each : switches) setenv(each, "1", 1);  // for the child, whose driver starts before this
  TASUKI_EXPECT_IN_CHILD([] {
    gated_graph().expect_exact_ranges();
    EXPECT_TRUE(contains(text_of([] { const runtime jittered({.jitter_seed = 1}); }), "tasuki's kernels"));
  });
  for (const char* each : switches) unsetenv(each);
}
// NOLINTEND(concurrency-mt-unsafe)

}  // namespace
}  // namespace tasuki::testing
