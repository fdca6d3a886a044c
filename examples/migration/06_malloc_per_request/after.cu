// Buffers come from a pool, and dropping one never waits.

#include <atomic>
#include <tasuki/tasuki.hpp>

#include "../common.hpp"

using namespace example;

namespace {

void serve(tasuki::stream s, tasuki::device_span<int> memory, int microseconds) {
  tasuki::for_each(s, 1, [=] TASUKI_HOST_DEVICE(std::size_t) {
    work_for(static_cast<unsigned>(microseconds));
    memory[0] += 1;
  });
}

}  // namespace

int main() {
  tasuki::runtime rt;
  tasuki::preload(rt);
  const auto own = rt.make_buffer<int>(1);
  const auto bystander = [&] {
    return p99_microseconds_of(500, [&] {
      rt.with(writes(own)).launch([](tasuki::stream s, auto memory) { serve(s, memory, 0); }).wait();
    });
  };
  const double alone = bystander();

  double beside = 0;
  std::atomic<int> requests{0};
  std::atomic<bool> done{false};
  on_threads(3, [&](int id) {
    if (id == 0) {
      while (requests < 4) std::this_thread::yield();
      beside = bystander();
      done = true;
    }
    for (; !done; ++requests) {
      const auto scratch = rt.make_buffer<int>(1 << 20);
      rt.with(writes(scratch))
          .launch([&](tasuki::stream s, auto memory) { serve(s, memory, id * 2000); })
          .wait();
    }
  });

  std::printf("the bystander's p99 is %.0f us alone, and %.0f us beside the others\n", alone, beside);
  return verdict(own.host_read()[0] != 1000, "a request of the bystander's was lost");
}
