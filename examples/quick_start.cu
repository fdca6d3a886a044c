#include <algorithm>
#include <cstdio>
#include <tasuki/tasuki.hpp>
#include <thread>
#include <vector>

int main() {
  tasuki::runtime rt;                      // the first GPU, else the CPU backend
  auto total = rt.make_buffer<int>(1000);  // starts as zeros; every thread adds to it

  std::vector<std::thread> threads;
  for (int id = 1; id <= 4; ++id) {
    threads.emplace_back([&, id] {
      auto mine = rt.make_buffer<int>(total.size());
      std::ranges::fill(mine.host_write(), id);  // a lease: the host's turn, until the semicolon

      // No mutex, event or copy to write: they follow from `reads` and `writes`.
      rt.with(reads(mine), writes(total))
          .launch([](tasuki::stream s, tasuki::device_span<const int> x, tasuki::device_span<int> sum) {
            tasuki::for_each(s, x.size(), [=] TASUKI_HOST_DEVICE(std::size_t i) { sum[i] += x[i] * x[i]; });
          });
    });
  }
  for (auto& thread : threads) thread.join();

  const auto result = total.host_read();  // waits for the four jobs and brings the data back
  std::printf("1 + 4 + 9 + 16 = %d on %s\n", result[0], rt.device_name().c_str());
  return std::ranges::all_of(result, [](int sum) { return sum == 30; }) ? 0 : 1;
}
