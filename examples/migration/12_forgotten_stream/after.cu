// The same slip in a body does no harm: the kernel follows the job's upload, and the job ends after it.

#include <tasuki/tasuki.hpp>

#include "../common.hpp"

using namespace example;

constexpr std::size_t count = 256;
constexpr int requests = 50;

__global__ void add_one(int* values) {
  work_for(1000);
  values[threadIdx.x] += 1;
}

int main() {
  need_gpu();
  tasuki::runtime rt;
  const auto values = rt.make_buffer<int>(count);

  int wrong = 0;
  for (int number = 0; number != requests; ++number) {
    std::ranges::fill(values.host_overwrite(), 10 * number);
    rt.with(writes(values)).launch([](tasuki::stream, auto all) {
      add_one<<<1, count>>>(all.data());  // still on the default stream, and now a part of the job
    });
    wrong += values.host_read()[0] != (10 * number) + 1;
  }
  std::printf("%d of %d replies were wrong\n", wrong, requests);
  return verdict(wrong != 0, "the copies did not wait for the kernel");
}
