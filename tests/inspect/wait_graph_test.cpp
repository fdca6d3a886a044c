#include "inspect/wait_graph.hpp"

#include "support/support.hpp"

namespace tasuki::testing::wait_graph_test {
namespace {

using detail::wait_graph;

TEST(wait_graph, a_cycle_is_stuck_and_so_is_what_waits_for_it) {
  wait_graph graph;
  const auto outside = graph.add();
  const auto a = graph.add();
  const auto b = graph.add();
  const auto free = graph.add();
  for (const auto& [from, to] : {std::pair{outside, a}, {a, b}, {b, a}, {a, free}}) graph.add_edge(from, to);
  graph.solve();
  EXPECT_FALSE(graph.is_stuck(free));
  EXPECT_EQ(graph.cycle_through(a), (std::vector{a, b, a}));
  EXPECT_TRUE(graph.is_stuck(outside));
  EXPECT_TRUE(graph.cycle_through(outside).empty());
}

TEST(wait_graph, only_stuck_nodes_that_wait_for_themselves_are_on_cycles) {
  wait_graph graph;
  for (int i = 0; i != 8; ++i) graph.add();
  // 0 is behind a cycle, and 3 is between two. 6 and 7 can end.
  for (const auto& [from, to] :
       {std::pair{0U, 1U}, {1, 2}, {2, 1}, {2, 3}, {3, 4}, {4, 5}, {5, 4}, {5, 6}, {6, 0}, {6, 7}, {7, 6}}) {
    graph.add_edge(from, to);
  }
  graph.tolerate(6, 2);
  graph.solve();
  EXPECT_EQ(graph.on_cycles(), (std::vector{false, true, true, false, true, true, false, false}));
}

TEST(wait_graph, a_light_edge_is_on_a_cycle_only_if_it_matters) {
  using flags = std::vector<bool>;
  const auto on_cycles = [](std::uint64_t slack) {
    wait_graph graph;
    const auto waiter = graph.add();
    for (const std::uint64_t weight : {5U, 50U, 5U}) {
      const auto part = graph.add();
      graph.add_edge(waiter, part, weight);
      graph.add_edge(part, waiter);
    }
    graph.tolerate(waiter, slack);
    graph.solve();
    return graph.on_cycles();
  };
  EXPECT_EQ(on_cycles(4), flags(4, true)) << "each is too much alone";
  EXPECT_EQ(on_cycles(49), (flags{true, false, true, false}));
  EXPECT_EQ(on_cycles(50), flags(4, true)) << "it takes one of the two, and neither is preferred";
  EXPECT_EQ(on_cycles(60), flags(4, false));
}

TEST(wait_graph, a_wait_for_bytes_ends_if_enough_of_them_come_back) {
  for (const std::uint64_t slack : {29U, 30U}) {
    wait_graph graph;
    const auto waiter = graph.add();
    const auto behind_waiter = graph.add();
    graph.add_edge(behind_waiter, waiter);
    graph.add_edge(waiter, behind_waiter, 30);
    graph.add_edge(waiter, graph.add(), 70);
    graph.tolerate(waiter, slack);
    graph.solve();
    EXPECT_EQ(graph.is_stuck(waiter), slack < 30);
    EXPECT_EQ(graph.is_stuck(behind_waiter), slack < 30);
  }
}

}  // namespace
}  // namespace tasuki::testing::wait_graph_test
