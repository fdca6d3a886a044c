#include "order/wait_graph.hpp"

#include "support/support.hpp"

namespace tasuki::testing {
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
}  // namespace tasuki::testing
