// Capture and replay. On the CPU backend too a replay runs what was captured, so stale arguments would show.

#include <barrier>
#include <stdexcept>

#include "runtime/engine.hpp"
#include "support/batches.hpp"
#include "support/spy.hpp"

namespace tasuki::testing::graph_test {
namespace {

constexpr options small{.max_streams = 10, .max_jobs_per_stream = 16};

std::atomic<int> body_calls{0};

/// to = from + steps * amount
void copy_and_add(stream s, const_words from, words to, word amount, int steps) {
  ++body_calls;
  copy(s, to, from);
  for (int i = 0; i != steps; ++i) add(s, to, amount);
}

class graphs : public ::testing::Test {
 protected:
  graphs() {
    body_calls = 0;
    assign(in_, 100);
  }

  template <class Graph>
  word run(const Graph& replayed, const buffer<word>& out, word amount, int steps = 2) {
    rt_->with(reads(in_), overwrites(out)).launch(replayed(amount, steps));
    return out.host_read()[out.size() - 1];
  }

  spied_runtime rt_{small};
  buffer<word> in_ = rt_->make_buffer<word>(300);
  std::vector<buffer<word>> out_ = make_buffers(*rt_, 3, 300);
};

TEST_F(graphs, a_body_is_captured_once_and_replayed_on_new_contents) {
  const graph pipeline(*rt_, copy_and_add);
  for (word round = 0; round != 5; ++round) {
    assign(in_, round);
    EXPECT_EQ(run(pipeline, out_[0], 7), round + 14);
  }
  EXPECT_EQ(body_calls, 1);
  EXPECT_EQ(rt_.calls(operation::replay), 5U);
  EXPECT_EQ(rt_->stats().graph_captures, 1U);
  EXPECT_EQ(rt_->stats().graph_replays, 4U);
}

TEST_F(graphs, other_values_buffers_and_shapes_are_never_stale) {
  const graph pipeline(*rt_, copy_and_add);
  for (int round = 0; round != 2; ++round) {
    assign(out_[0], 0);
    EXPECT_EQ(run(pipeline, out_[0].slice(0, 10), 1), 102U);
    EXPECT_EQ(out_[0].host_read()[10], 0U);
    EXPECT_EQ(run(pipeline, out_[0], 1), 102U);
    EXPECT_EQ(run(pipeline, out_[0], 2), 104U);
    EXPECT_EQ(run(pipeline, out_[1], 2), 104U);
    EXPECT_EQ(run(pipeline, out_[1], 2, 5), 110U);
  }
  EXPECT_EQ(body_calls, 5);
}

TEST_F(graphs, numbers_and_pointers_convert_as_in_a_function_call) {
  const graph adding(*rt_, [](stream s, words to, std::size_t amount, const void* twice) {
    add(s, to, static_cast<word>(twice != nullptr ? 2 * amount : amount));
  });
  rt_->with(writes(in_)).submit(adding(3U, &body_calls));
  rt_->with(writes(in_)).submit(adding(std::uint8_t{1}, nullptr));
  EXPECT_TRUE(all_equal(in_, 107));
}

TEST_F(graphs, a_full_cache_drops_the_executable_that_was_used_longest_ago) {
  const graph pipeline(*rt_, copy_and_add, {.max_cached = 2});
  for (const word amount : {1U, 2U, 1U, 3U, 1U}) EXPECT_EQ(run(pipeline, out_[0], amount), 100 + (2 * amount));
  EXPECT_EQ(body_calls, 3) << "the one in use stays";
  EXPECT_EQ(rt_.calls(operation::instantiate), 3U);
  EXPECT_EQ(run(pipeline, out_[0], 2), 104U);
  EXPECT_EQ(body_calls, 4);
}

TEST_F(graphs, an_executable_that_has_yet_to_run_is_not_lost) {
  const gate slow;
  {
    const graph pipeline(*rt_, copy_and_add, {.max_cached = 1});
    for (const auto& each : out_) rt_->with(reads(in_), overwrites(each)).launch(nothing).wait();
    rt_->with().launch(slow.body());
    for (word i = 0; i != 3; ++i) rt_->with(reads(in_), overwrites(out_[i])).launch(pipeline(i, 1));
  }
  slow.open();
  for (word i = 0; i != 3; ++i) EXPECT_TRUE(all_equal(out_[i], 100 + i));
}

TEST_F(graphs, threads_do_not_queue_behind_one_executable) {
  static gate_words* flags = nullptr;
  flags = new_gate_words();
  const graph holding(*rt_, [](stream s) { hold_stream(s, flags); });
  std::barrier both(2);
  on_threads(2, [&](std::size_t) {
    rt_->with().launch(holding());
    both.arrive_and_wait();
  });
  EXPECT_EQ(rt_.calls(operation::instantiate), 2U) << "the same arguments, but another stream";
  std::atomic_ref(flags->open).store(1);
}

TEST_F(graphs, threads_replay_one_graph_on_their_own_buffers_while_another_drops_it) {
  std::optional pipeline(graph(*rt_, copy_and_add, {.max_cached = 3}));
  const std::vector copies(4, *pipeline);
  on_threads(copies.size(), [&](std::size_t thread) {
    if (thread == 0) pipeline.reset();
    for (word round = 0; round != 60; ++round) {
      const auto own = rt_->make_buffer<word>(1 + (round % 4 * 50));
      const auto call = rt_->with(reads(in_), overwrites(own));
      const auto body = copies[thread](static_cast<word>(thread) + (round % 2), 3);
      round % 3 == 0 ? call.submit(body) : call.launch(body);
      ASSERT_TRUE(all_equal(own, 100 + (3 * (static_cast<word>(thread) + (round % 2)))));
    }
  });
  EXPECT_EQ(rt_->stats().graph_captures + rt_->stats().graph_replays, 240U);
}

TEST_F(graphs, ranges_are_arguments_and_a_graph_may_call_another) {
  using adder = graph<void(stream, words, word)>;
  const adder inner(*rt_, add);
  const graph outer(*rt_, [](stream s, const std::vector<words>& all, const adder* each) {
    for (const words& to : all) (*each)(word{1})(s, to);
  });
  for (const std::size_t count : {3U, 2U, 3U}) {
    rt_->with(writes(std::span(out_).first(count))).launch(outer(&inner));
  }
  EXPECT_TRUE(all_equal(out_[1], 3));
  EXPECT_TRUE(all_equal(out_[2], 2));
  EXPECT_EQ(rt_->stats().graph_captures, 2U);
}

TEST_F(graphs, a_broken_capture_falls_back_and_is_tried_ever_more_rarely) {
  static std::atomic<bool> breaks;
  static const spied_runtime* spy = nullptr;
  static std::size_t captures = 0;
  breaks = true;
  spy = &rt_;
  captures = 0;
  const graph pipeline(*rt_, [](stream s, words to) {
    add(s, to, 1);
    const std::size_t so_far = spy->calls(operation::capture);
    const bool capturing = std::exchange(captures, so_far) != so_far;
    if (capturing && breaks) throw std::runtime_error("not while capturing");
    add(s, to, 10);
  });
  const auto run_many = [&] {
    for (int i = 0; i != 15; ++i) rt_->with(writes(out_[0])).launch(pipeline());
  };
  run_many();
  EXPECT_EQ(rt_->stats().graph_fallbacks, 15U);
  EXPECT_EQ(rt_.calls(operation::capture), 4U);
  breaks = false;
  run_many();
  EXPECT_EQ(rt_->stats().graph_replays, 14U);
  EXPECT_TRUE(all_equal(out_[0], 30 * 11));
}

/// Refuses as many replays as `left` says.
class refusing_replays final : public detail::forwarding_backend {
 public:
  explicit refusing_replays(int& left)
      : forwarding_backend(detail::make_backend(backend_kind::automatic, 0)), left_(left) {}

  bool replay(detail::stream_id on, const detail::device_graph& executable) override {
    return left_-- <= 0 && forwarding_backend::replay(on, executable);
  }

 private:
  int& left_;
};

TEST_F(graphs, a_refused_replay_is_captured_again_and_then_falls_back) {
  int refusals = 0;
  auto rt = detail::internals::make<runtime>(
      detail::engine::start(small, std::make_unique<refusing_replays>(refusals)));
  const auto total = rt.make_buffer<word>(8);
  const graph adding(rt, add);
  for (const int next : {0, 1, 2, 0, 0}) {
    refusals = next;
    rt.with(writes(total)).launch(adding(word{1}));
  }
  EXPECT_TRUE(all_equal(total, 5));
  EXPECT_EQ(rt.stats().graph_captures, 3U);
  EXPECT_EQ(rt.stats().graph_fallbacks, 1U);
  EXPECT_EQ(rt.stats().graph_replays, 1U);
}

TEST_F(graphs, a_body_that_throws_fails_its_job) {
  const graph throwing(*rt_, [](stream, words) { throw std::range_error("always"); });
  for (int i = 0; i != 5; ++i)
    EXPECT_THROW(rt_->with(overwrites(out_[0])).launch(throwing()), std::range_error);
  EXPECT_EQ(rt_.calls(operation::capture), 5U) << "bad input must not turn capturing off";
  EXPECT_EQ(code_of([&] { return out_[0].host_read(); }), errc::dependency_failed);
  EXPECT_EQ(run(graph(*rt_, copy_and_add), out_[0], 1), 102U);
}

static_assert(detail::makes_bodies<graph<void(stream)>> && detail::makes_bodies<batch_kind<mix_job>>);
static_assert(!detail::plain_value<std::span<const word>> && detail::plain_value<const_words>);
static_assert(!detail::plain_value<std::initializer_list<word>> &&
              !detail::plain_value<std::reference_wrapper<word>>);

using adder = graph<void(stream, words, word)>;

TEST_F(graphs, a_cache_of_no_size_is_refused) {
  EXPECT_TRUE(graph(*rt_, [](stream) noexcept {}));
  EXPECT_EQ(code_of([&] { return adder(*rt_, add, {.max_cached = 0}); }), errc::invalid_argument);
}

TEST_F(graphs, an_empty_or_foreign_one_is_refused_at_the_call_and_marks_nothing) {
  test_runtime other(small);
  const auto request = rt_->with(writes(in_)).name("seventh");
  const auto expect_refused = [&](const adder& bad, const char* reason) {
    const auto body = bad(word{1});
    for (const auto& refusal :
         {error_from([&] { request.launch(body); }), error_from([&] { request.submit(body); }),
          error_from([&] { return request.try_launch(body); }),
          error_from([&] { return request.try_submit(body); })}) {
      EXPECT_TRUE(refusal && refusal->code() == errc::invalid_argument && contains(refusal->what(), reason) &&
                  contains(refusal->what(), "\"seventh\" at ") && contains(refusal->what(), "graph_test.cpp:"));
    }
  };
  expect_refused(adder(), "the graph is an empty handle");
  expect_refused(adder(other, add), "the graph belongs to another runtime");
  EXPECT_TRUE(all_equal(in_, 100));
}

TEST_F(graphs, an_empty_or_foreign_one_fails_a_body_that_calls_it) {
  test_runtime other(small);
  for (const adder& bad : {adder(), adder(other, add)}) {
    assign(out_[0], 0);
    const auto outer = [&](stream s, words to) { bad(word{1})(s, to); };
    const auto thrown = error_from([&] { rt_->with(writes(out_[0])).launch(outer); });
    ASSERT_TRUE(thrown);
    EXPECT_EQ(thrown->code(), errc::invalid_argument);
    EXPECT_TRUE(contains(thrown->what(), bad ? "a graph of another runtime" : "the graph is an empty handle"));
    EXPECT_EQ(code_of([&] { return out_[0].host_read(); }), errc::dependency_failed);
  }
}

}  // namespace
}  // namespace tasuki::testing::graph_test
