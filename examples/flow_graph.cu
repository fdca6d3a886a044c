// A oneTBB flow graph with a stage on the device. No worker waits for it: the job's callback feeds the graph.

#include <oneapi/tbb/flow_graph.h>

#include <cstdio>
#include <memory>
#include <system_error>
#include <tasuki/tasuki.hpp>

namespace {

struct message {
  int input = 0;
  int square = 0;
  std::error_code status{};
};

using device_node = tbb::flow::async_node<message, message>;

void square(tasuki::stream s, tasuki::device_span<int> out, int x) {
  tasuki::for_each(s, 1, [=] TASUKI_HOST_DEVICE(std::size_t i) { out[i] = x * x; });
}

// Only `try_` verbs, since the others may wait for room in the queue. `value` throws a refusal.
tasuki::job start_square(tasuki::runtime& rt, const std::shared_ptr<message>& item) {
  const auto cell = rt.make_buffer<int>(1);
  rt.with(overwrites(cell))
      .try_submit([x = item->input](tasuki::stream s, auto out) { square(s, out, x); })
      .value();
  return rt.with(reads(cell)).try_on_host([item](std::span<const int> out) { item->square = out[0]; }).value();
}

void offload(tasuki::runtime& rt, const message& input, device_node::gateway_type& gateway) {
  const auto item = std::make_shared<message>(input);
  const auto pass_on = [item, &gateway](std::error_code status) {
    item->status = status;
    gateway.try_put(*item);
    gateway.release_wait();
  };
  gateway.reserve_wait();  // `wait_for_all` now waits for `pass_on`, so every path must reach it
  try {
    start_square(rt, item).then(pass_on);
  } catch (const tasuki::error& refused) {
    pass_on(refused.code());
  }
}

}  // namespace

int main() {
  tasuki::runtime rt;
  tasuki::preload(rt);

  int sum = 0;
  int failures = 0;
  tbb::flow::graph graph;
  device_node squares(graph, tbb::flow::unlimited,
                      [&](const message& input, auto& gateway) { offload(rt, input, gateway); });
  tbb::flow::function_node<message> add(graph, tbb::flow::serial, [&](const message& item) {
    sum += item.square;
    failures += item.status ? 1 : 0;
  });
  tbb::flow::make_edge(squares, add);

  for (int i = 1; i <= 100; ++i) squares.try_put({.input = i});
  graph.wait_for_all();
  rt.shutdown();  // the last callback must have left `release_wait` before the graph is destroyed
  std::printf("the squares of 1 to 100 add up to %d, with %d failures\n", sum, failures);
  if (sum != 338'350 || failures != 0) return 1;

  // The runtime now refuses, and that travels through the graph as any other message.
  squares.try_put({.input = 101});
  graph.wait_for_all();
  std::printf("after shutdown: %d failure\n", failures);
  return failures == 1 ? 0 : 1;
}
