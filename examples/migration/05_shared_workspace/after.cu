// The job names the workspace, and so has it until its kernel ends. Streams follow each other by events.

#include <atomic>
#include <tasuki/tasuki.hpp>

#include "../common.hpp"

using namespace example;

namespace {

void use_workspace(tasuki::stream s, tasuki::device_span<int> workspace, tasuki::device_span<int> result,
                   int id) {
  tasuki::for_each(s, 1, [=] TASUKI_HOST_DEVICE(std::size_t) {
    workspace[0] = id;
    work_for(500);
    result[0] = workspace[0];
  });
}

}  // namespace

int main() {
  tasuki::runtime rt;
  const auto workspace = rt.make_buffer<int>(1, {.placement = tasuki::placement::device});
  std::atomic<int> wrong{0};

  on_threads(4, [&](int id) {
    const auto result = rt.make_buffer<int>(1);
    for (int round = 0; round != 50; ++round) {
      rt.with(overwrites(workspace), overwrites(result)).launch([&](tasuki::stream s, auto scratch, auto out) {
        use_workspace(s, scratch, out, id);
      });
      if (result.host_read()[0] != id) ++wrong;
    }
  });

  std::printf("%d of 200 results are another thread's\n", wrong.load());
  return verdict(wrong != 0, "kernels shared the workspace");
}
