// A token stands for the mutex. Nobody holds it while waiting: each piece of work names it, and gets its turn.

#include <tasuki/tasuki.hpp>

#include "../common.hpp"

using namespace example;

namespace {

constexpr int threads = 4;

void compute(tasuki::stream s, tasuki::device_span<int> result) {
  tasuki::for_each(s, 1, [=] TASUKI_HOST_DEVICE(std::size_t) { result[0] = 42; });
}

}  // namespace

int main() {
  int total = 0;
  tasuki::runtime rt;
  const tasuki::token guard = rt.make_token("total");

  on_threads(threads, [&](int) {
    const auto result = rt.make_buffer<int>(1);
    rt.with(writes(guard), overwrites(result)).launch(compute);
    rt.with(writes(guard), reads(result)).on_host([&](std::span<const int> found) { total += found[0]; });
  });

  const auto turn = rt.with(reads(guard)).lease();
  std::printf("the total is %d, and should be %d\n", total, 42 * threads);
  return verdict(total != 42 * threads, "a result is missing");
}
