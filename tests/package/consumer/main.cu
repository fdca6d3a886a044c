// A user's program that needs nvcc's flags for C++20 and for lambdas on the device.

#include <tasuki/tasuki.hpp>

int main() {
  tasuki::runtime rt;
  const auto data = rt.make_buffer<std::size_t>(4);
  rt.with(overwrites(data)).launch([](tasuki::stream s, tasuki::device_span<std::size_t> all) {
    tasuki::for_each(s, all.size(), [=] TASUKI_HOST_DEVICE(std::size_t i) { all[i] = i * i; });
  });
  const auto result = data.host_read();
  return result[3] == 9 ? 0 : 1;
}
