// The small result of a graph that is still running comes back by a kernel, and no other does.

#include <cstdlib>
#include <numeric>
#include <ranges>

#include "checking/findings.hpp"
#include "queue/engine.hpp"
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

  /// Opens the gate once `read` is waiting, and gives how often that asked the backend for a kernel.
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
    for (const std::size_t count : std::array<std::size_t, 6>{1, 1023, 1024, 1025, 5000, most_words}) {
      SCOPED_TRACE(count);
      const auto whole = rt->make_buffer<word>(3 + count + 1100);
      assign(whole, 9);
      const gate running;
      launch(whole.slice(3, count), running);
      EXPECT_EQ(kernels_of(running, whole.slice(3, count)), 1U);
      EXPECT_TRUE(all_equal(whole.slice(0, 3), 9));
      EXPECT_TRUE(all_equal(whole.slice(3 + count, 1100), 9));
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
  const graph holding(*rt, [](stream s, octets, gate_words* flags) { hold_stream(s, flags); });
  for (const unsigned first : {4U, 5U, 6U}) {
    for (const unsigned count : {1U, 8U, 9U}) {
      const auto bytes = rt->make_buffer<unsigned char>(64);
      std::ranges::fill(bytes.host_overwrite(), 1);
      rt->with(overwrites(bytes)).launch([](stream s, octets to) {
        fill(s, {reinterpret_cast<word*>(to.data()), to.size() / sizeof(word)}, 0x07070707);
      });
      // The neighbours are current on the host alone, where a byte too many would spoil them.
      std::ranges::fill(bytes.slice(0, first).host_overwrite(), 1);
      std::ranges::fill(bytes.slice(first + count, 64 - first - count).host_overwrite(), 1);
      const gate running;
      rt->with(writes(bytes.slice(first, count))).launch(holding(running.flags()));
      const auto read = [&] { EXPECT_EQ(std::ranges::count(bytes.host_read(), 7), count); };
      EXPECT_EQ(kernels_of(running, read), 1U);
    }
  }
}

TEST(polled_graph_result, is_whole_as_soon_as_the_flags_say_so) {
  spied_runtime rt({.max_streams = 2, .spin = 20s});  // a sleeper would be woken by the event
  const graph counting_up(*rt, [](stream s, words to, gate_words* flags) {
    hold_stream(s, flags);
    add(s, to, 1);
  });
  const auto total = rt->make_buffer<word>(most_words);
  const gate running;
  rt.before_calls([flags = running.flags()](operation call) {
    if (call == operation::download_by_kernel) std::atomic_ref(flags->open).store(1);
  });
  const word rounds = on_gpu() ? 5000 : 100;
  for (word round = 1; round <= rounds; ++round) {
    std::atomic_ref(running.flags()->open).store(0);
    rt->with(writes(total)).launch(counting_up(running.flags()));
    const auto all = total.host_read();
    ASSERT_TRUE(
        std::ranges::all_of(all.span() | std::views::reverse, [&](word each) { return each == round; }));
    ASSERT_EQ(rt.calls(operation::download_by_kernel), round);
  }
}

TEST_F(graph_result, every_piece_tells_the_host_of_its_end) {
  const auto largest = rt->make_buffer<word>(most_words);
  const gate running;
  launch(largest, running);
  EXPECT_EQ(kernels_of(running, largest), 1U);
  EXPECT_TRUE(std::ranges::any_of(detail::internals::of(*rt)->lanes, [](const auto& each) {
    return each->recorded() != 0 && each->flags.about(each->recorded()) == detail::end_flags::verdict::ended;
  }));
}

TEST_F(graph_result, a_host_job_after_a_submitted_graph_gets_it_too) {
  const gate running;
  rt->with(reads(numbers), overwrites(out)).submit(copying(running.flags()));
  const job checking = rt->with(reads(out)).on_host([](std::span<const word> all) {
    EXPECT_TRUE(std::ranges::equal(all, counting(all.size())));
  });
  EXPECT_TRUE(eventually([&] { return rt.calls(operation::download_by_kernel) == 1; }));
  running.open();
  checking.wait();
}

TEST_F(graph_result, one_lease_may_mix_placements) {
  const auto small = rt->make_buffer<word>(8);
  const graph both(*rt, [](stream s, const_words from, words first, words second, gate_words* flags) {
    copy_after_gate(s, from, first, flags);
    copy(s, second, from);
  });
  for (const placement where : {placement::device, placement::mapped, placement::managed}) {
    const auto large = rt->make_buffer<word>(numbers.size(), {.placement = where});
    assign(small, 0);
    const gate running;
    rt->with(reads(numbers), overwrites(small), overwrites(large)).launch(both(running.flags()));
    const auto read = [&] {
      const auto [first, second] = rt->with(reads(small), reads(large)).lease();
      EXPECT_TRUE(std::ranges::equal(first, counting(small.size())));
      EXPECT_TRUE(std::ranges::equal(second, counting(large.size())));
    };
    EXPECT_EQ(kernels_of(running, read), 1U);
  }
}

TEST_F(graph_result, a_finished_one_needs_no_room_on_the_device) {
  const gate passed;
  passed.open();
  launch(out, passed).wait();
  EXPECT_EQ(contents(out), counting(out.size()));
  EXPECT_EQ(rt.calls(operation::download_by_kernel), 0U);
}

TEST_F(graph_result, a_lease_that_names_the_job_in_after_gets_no_kernel) {
  const gate running;
  const job replayed = launch(out, running);
  EXPECT_EQ(kernels_of(running, [&] { static_cast<void>(rt->with(reads(out)).after(replayed).lease()); }), 0U);
  EXPECT_EQ(contents(out), counting(out.size()));
}

TEST(graph_result_on_one_stream, after_avoids_the_kernel_behind_another_graph_too) {
  gated_graph only({.max_streams = 1});
  const gate passed;
  passed.open();
  const job finished = only.launch(only.out, passed);
  finished.wait();
  const gate running;
  only.launch(only.rt->make_buffer<word>(1), running);
  const auto read = [&] { static_cast<void>(only.rt->with(reads(only.out)).after(finished).lease()); };
  EXPECT_EQ(only.kernels_of(running, read), 0U);
  EXPECT_EQ(contents(only.out), counting(only.out.size()));
}

TEST_F(graph_result, no_kernel_competes_with_other_work) {
  const gate running;
  const gate rival;
  launch(out, running);
  std::jthread([&] { rt->with().launch(rival.body()); }).join();
  EXPECT_EQ(kernels_of(running, out), 0U);
}

TEST_F(graph_result, no_kernel_competes_with_a_body_that_has_yet_to_return) {
  const gate running;
  const gate rival;
  launch(out, running);
  const std::jthread other([&] { rt->with().launch([&](stream) { rival.hold_this_thread(); }); });
  EXPECT_TRUE(rival.reached());
  EXPECT_EQ(kernels_of(running, out), 0U);
  rival.open();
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

TEST_F(graph_result, a_staged_one_gets_no_kernel) {
  const auto staged = rt->make_buffer<word>(100, {.placement = placement::device});
  const gate running;
  launch(staged, running);
  EXPECT_EQ(kernels_of(running, staged), 0U);
}

TEST_F(graph_result, one_kernel_serves_up_to_sixteen_buffers) {
  const graph filling(*rt, [](stream s, const std::vector<words>& all, gate_words* flags) {
    hold_stream(s, flags);
    for (const words each : all) fill(s, each, static_cast<word>(all.size()));
  });
  for (const std::size_t count : {16U, 17U}) {
    const auto results = make_buffers(*rt, count);
    const gate running;
    rt->with(overwrites(results)).launch(filling(running.flags()));
    const auto read = [&] { static_cast<void>(rt->with(reads(results)).lease()); };
    EXPECT_EQ(kernels_of(running, read), count == 16 ? 1U : 0U);
    for (const auto& each : results) EXPECT_TRUE(all_equal(each, static_cast<word>(count)));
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
  std::vector<const char*> switches{"CUDA_DISABLE_PTX_JIT", "CUDA_CACHE_DISABLE"};
  std::erase_if(switches, [](const char* each) { return std::getenv(each) != nullptr; });
  for (const char* each : switches) setenv(each, "1", 1);  // for the child, whose driver starts before this
  TASUKI_EXPECT_IN_CHILD([] {
    runtime plain;
    EXPECT_TRUE(contains(text_of([] { const runtime jittered({.jitter_seed = 1}); }), "tasuki's kernels"));
    // On a card for which the tests hold only PTX, their own kernels cannot run either.
    if (!error_from([&] { preload_kernels(plain); })) gated_graph().expect_exact_ranges();
  });
  for (const char* each : switches) unsetenv(each);
}
// NOLINTEND(concurrency-mt-unsafe)

}  // namespace
}  // namespace tasuki::testing
