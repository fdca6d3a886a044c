// The shape is an argument of the graph, and another shared memory size gets another executable.

#include <tasuki/tasuki.hpp>

#include "../common.hpp"
#include "sum_images.cuh"

using namespace example;

void sum_stack(tasuki::stream s, tasuki::device_span<const int> stack, tasuki::device_span<int> sums,
               stack_shape shape) {
  tasuki::launch_kernel(s, {.grid = shape.images, .block = threads, .shared_bytes = shape.shared_bytes()},
                        sum_images, stack.data(), sums.data(), shape.pixels);
}

int main() {
  need_gpu();
  tasuki::runtime rt;
  const tasuki::graph summing(rt, sum_stack);
  const auto stack = rt.make_buffer<int>(8192);
  const auto sums = rt.make_buffer<int>(16);

  bool right = true;
  for (int value = 1; value != 4; ++value) {
    std::ranges::fill(stack.host_overwrite(), value);
    for (const stack_shape shape : stacks) {
      const auto used = sums.slice(0, shape.images);
      rt.with(reads(stack), overwrites(used)).launch(summing(shape));
      right =
          right && std::ranges::count(used.host_read(), value * static_cast<int>(shape.pixels)) == shape.images;
    }
  }
  const tasuki::statistics counts = rt.stats();
  std::printf("%lu captures and %lu replays\n", counts.graph_captures, counts.graph_replays);
  return verdict(!right, "a sum is wrong");
}
