// Each handoff moves the whole buffer at once: by a prefetch for managed memory, and by one copy for mirrored.

#include <tasuki/tasuki.hpp>

#include "../common.hpp"

using namespace example;

namespace {

constexpr std::size_t count = 8 << 20;
constexpr int turns = 4;

void increment(tasuki::stream s, tasuki::device_span<int> values) {
  tasuki::for_each(s, values.size(), [=] TASUKI_HOST_DEVICE(std::size_t i) { values[i] += 1; });
}

bool take_turns(tasuki::runtime& rt, tasuki::placement placement, const char* name) {
  const auto values = rt.make_buffer<int>(count, {.placement = placement});
  const auto turn_of_each = [&] {
    rt.with(writes(values)).launch(increment);
    for (int& each : values.host_write()) each += 1;
  };

  turn_of_each();
  const double time = milliseconds_of([&] {
    for (int i = 0; i != turns; ++i) turn_of_each();
  });
  std::printf("%.2f ms for a turn of each on 32 MiB, %s\n", time / turns, name);
  return std::ranges::all_of(values.host_read(), [](int each) { return each == 2 * (turns + 1); });
}

}  // namespace

int main() {
  tasuki::runtime rt;
  const bool right = take_turns(rt, tasuki::placement::managed, "managed") &&
                     take_turns(rt, tasuki::placement::mirrored, "mirrored");
  return verdict(!right, "a value is wrong");
}
