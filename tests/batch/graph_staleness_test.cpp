// What a replay would get wrong must not be replayed.

#include <stdexcept>

#include "support/support.hpp"

namespace tasuki::testing::graph_staleness_test {
namespace {

using adder = graph<void(stream, words)>;

template <word Amount>
void add_constant(stream s, words to) {
  add(s, to, Amount);
}

class stale_graphs : public ::testing::Test {
 protected:
  template <class Body>
  void run_thrice(const Body& body) {
    for (int i = 0; i != 3; ++i) rt_.with(writes(total_)).launch(body);
  }

  per_stream<word> amounts_of(word amount) {
    return {rt_, [amount](stream) { return amount; }};
  }

  test_runtime rt_{{.max_streams = 5, .max_jobs_per_stream = 8}};
  buffer<word> total_ = rt_.make_buffer<word>(8);
};

TEST_F(stale_graphs, a_replaced_inner_graph_is_captured_anew) {
  const graph outer(rt_, [](stream s, words to, const adder* inner) { (*inner)()(s, to); });
  adder inner(rt_, add_constant<1>);
  const adder kept = inner;
  run_thrice(outer(&inner));
  inner = adder(rt_, add_constant<10>);
  run_thrice(outer(&inner));
  EXPECT_TRUE(all_equal(total_, 33));
  EXPECT_EQ(rt_.stats().graph_captures, 2U);
  EXPECT_EQ(rt_.stats().graph_replays, 4U);
}

TEST_F(stale_graphs, a_replaced_per_stream_behind_a_pointer_is_captured_anew) {
  const graph adding(rt_, [](stream s, words to, const per_stream<word>* each) { add(s, to, (*each)[s]); });
  per_stream<word> amounts = amounts_of(1);
  const per_stream<word> kept = amounts;
  run_thrice(adding(&amounts));
  amounts = amounts_of(10);
  run_thrice(adding(&amounts));
  EXPECT_TRUE(all_equal(total_, 33));
  EXPECT_GE(rt_.stats().graph_captures, 2U);
}

TEST_F(stale_graphs, handles_that_are_not_among_the_values_may_be_replaced_too) {
  static adder* inner = nullptr;
  static per_stream<word>* amounts = nullptr;
  adder current_inner(rt_, add_constant<1>);
  per_stream<word> current_amounts = amounts_of(10);
  const auto kept = std::pair(current_inner, current_amounts);
  inner = &current_inner;
  amounts = &current_amounts;
  const graph with_inner(rt_, [](stream s, words to) { (*inner)()(s, to); });
  const graph with_amounts(rt_, [](stream s, words to) { add(s, to, (*amounts)[s]); });
  for (int round = 0; round != 2; ++round) {
    run_thrice(with_inner());
    run_thrice(with_amounts());
    current_inner = adder(rt_, add_constant<100>);
    current_amounts = amounts_of(1000);
  }
  EXPECT_TRUE(all_equal(total_, 3333));
}

TEST_F(stale_graphs, a_value_that_points_to_host_memory_gives_plain_launches) {
  struct settings {
    int unused;
    const word* amount;
  };
  const graph directly(rt_, [](stream s, words to, const word* amount) { add(s, to, *amount); });
  const graph in_a_struct(rt_, [](stream s, words to, settings given) { add(s, to, *given.amount); });
  static word global = 0;
  word local = 0;
  const auto on_heap = std::make_unique<word>();
  for (word* amount : {&global, &local, on_heap.get()}) {
    for (const word next : {1U, 10U}) {
      *amount = next;
      rt_.with(writes(total_)).launch(directly(amount));
      rt_.with(writes(total_)).launch(in_a_struct(settings{0, amount}));
    }
  }
  EXPECT_TRUE(all_equal(total_, 66));
  EXPECT_EQ(rt_.stats().graph_fallbacks, 12U);
}

TEST_F(stale_graphs, so_does_such_a_pointer_in_a_packed_struct) {
  struct [[gnu::packed]] settings {
    char unused;
    const word* amount;
  };
  const graph adding(rt_, [](stream s, words to, settings given) { add(s, to, *given.amount); });
  word amount = 0;
  for (const word next : {1U, 10U}) {
    amount = next;
    run_thrice(adding(settings{0, &amount}));
  }
  EXPECT_TRUE(all_equal(total_, 33));
}

TEST_F(stale_graphs, so_does_such_a_value_of_an_inner_graph) {
  using reader = graph<void(stream, words, const word*)>;
  static word amount = 0;
  const reader inner(rt_, [](stream s, words to, const word* given) { add(s, to, *given); });
  const graph outer(rt_, [](stream s, words to, const reader* nested) { (*nested) (&amount)(s, to); });
  for (const word next : {1U, 10U}) {
    amount = next;
    run_thrice(outer(&inner));
  }
  EXPECT_TRUE(all_equal(total_, 33));
}

TEST_F(stale_graphs, a_null_pointer_and_a_struct_of_numbers_are_replayed) {
  struct shape {
    std::size_t rows, columns;
  };
  const graph adding(rt_, [](stream s, words to, shape, const word*) { add(s, to, 1); });
  run_thrice(adding(shape{640, 480}, nullptr));
  EXPECT_EQ(rt_.stats().graph_replays, 2U);
}

TEST_F(stale_graphs, a_job_that_the_body_queues_is_queued_once_each_time) {
  static runtime* own = nullptr;
  static std::atomic<int> queued;
  own = &rt_;
  queued = 0;
  const graph queueing(rt_, [](stream s, words to) {
    add(s, to, 1);
    EXPECT_TRUE(own->with().try_submit([](stream) { ++queued; }));
    add(s, to, 10);
  });
  for (int i = 0; i != 3; ++i) run_thrice(queueing());
  EXPECT_TRUE(all_equal(total_, 99));
  rt_.shutdown();
  EXPECT_EQ(queued, 9);
}

TEST_F(stale_graphs, a_body_that_throws_after_it_has_left_the_capture_is_not_called_again) {
  static runtime* own = nullptr;
  static std::atomic<int> queued;
  own = &rt_;
  queued = 0;
  const graph queueing(rt_, [](stream) {
    EXPECT_TRUE(own->with().try_on_host([] { ++queued; }));
    throw std::range_error("late");
  });
  EXPECT_THROW(rt_.with().launch(queueing()), std::range_error);
  rt_.shutdown();
  EXPECT_EQ(queued, 1);
}

}  // namespace
}  // namespace tasuki::testing::graph_staleness_test
