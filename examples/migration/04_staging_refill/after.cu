// A refill waits for its buffer's last use. With a ring of buffers that was long ago, and since the slots share
// nothing, their jobs get different streams: one uploads while another computes and the host fills a third.

#include <array>
#include <tasuki/tasuki.hpp>

#include "../common.hpp"

using namespace example;

namespace {

constexpr std::size_t count = 1 << 18;
constexpr int chunks = 48;

void accumulate(tasuki::stream s, tasuki::device_span<const int> chunk, tasuki::device_span<int> totals) {
  tasuki::for_each(s, chunk.size(), [=] TASUKI_HOST_DEVICE(std::size_t i) {
    if (i == 0) work_for(1000);
    totals[i] += chunk[i];
  });
}

struct slot {
  tasuki::buffer<int> chunk;
  tasuki::buffer<int> totals;
};

}  // namespace

int main() {
  tasuki::runtime rt;
  std::array<slot, 3> ring;
  for (slot& each : ring) each = {rt.make_buffer<int>(count), rt.make_buffer<int>(count)};

  for (int number = 1; number <= chunks; ++number) {
    const auto& [chunk, totals] = ring[static_cast<std::size_t>(number) % ring.size()];
    std::ranges::fill(chunk.host_overwrite(), number);
    rt.with(reads(chunk), writes(totals)).submit(accumulate);
  }

  const auto all = rt.make_buffer<int>(count);
  for (const slot& each : ring) rt.with(reads(each.totals), writes(all)).launch(accumulate);
  const auto found = all.host_read();
  const int expected = chunks * (chunks + 1) / 2;
  std::printf("the first total is %d, and should be %d\n", found[0], expected);
  return verdict(std::ranges::count(found, expected) != std::ssize(found), "uploads carried later chunks");
}
