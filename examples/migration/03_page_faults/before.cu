// A pthread and a kernel take turns on managed memory. The result is right, but every page faults both ways.

#include "../common.hpp"

using namespace example;

constexpr std::size_t count = 8 << 20;
constexpr int turns = 4;

__global__ void increment(int* values) { values[(blockIdx.x * std::size_t{blockDim.x}) + threadIdx.x] += 1; }

int main() {
  need_gpu();
  int* values = nullptr;
  check(cudaMallocManaged(&values, count * sizeof(int)));
  std::fill_n(values, count, 0);
  const cudaStream_t stream = make_stream();
  const auto device_turn = [&] {
    increment<<<count / 256, 256, 0, stream>>>(values);
    check(cudaStreamSynchronize(stream));
  };
  const auto host_turn = [&] {
    for (std::size_t i = 0; i != count; ++i) values[i] += 1;
  };

  const auto time_turns = [](const auto& first, const auto& second) {
    first();
    second();
    return milliseconds_of([&] {
             for (int i = 0; i != turns; ++i) {
               first();
               second();
             }
           }) /
           turns;
  };
  const double alternating = time_turns(device_turn, host_turn);
  const double apart = (time_turns(device_turn, device_turn) + time_turns(host_turn, host_turn)) / 2;

  std::printf("%.2f ms for a turn of each on 32 MiB; the same work without handoffs takes %.2f ms\n",
              alternating, apart);
  return verdict(alternating > 2 * apart, "most of the time goes to page faults");
}
