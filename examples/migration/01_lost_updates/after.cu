// The pthread takes a lease, which waits for the kernels before it and holds up those after it.

#include <tasuki/tasuki.hpp>

#include "../common.hpp"

using namespace example;

namespace {

constexpr int rounds = 200;

void increment(tasuki::stream s, tasuki::device_span<int> counter) {
  tasuki::for_each(s, 1, [=] TASUKI_HOST_DEVICE(std::size_t) {
    const int seen = counter[0];
    work_for(200);
    counter[0] = seen + 1;
  });
}

}  // namespace

int main() {
  tasuki::runtime rt;
  const auto counter = rt.make_buffer<int>(1, {.placement = tasuki::placement::managed});

  on_threads(2, [&](int id) {
    for (int i = 0; i != rounds; ++i) {
      if (id == 0) {
        rt.with(writes(counter)).launch(increment);
      } else {
        counter.host_write()[0] += 1;
      }
      work_for(200);
    }
  });

  const int total = counter.host_read()[0];
  std::printf("%d of %d increments arrived\n", total, 2 * rounds);
  return verdict(total != 2 * rounds, "updates were lost");
}
