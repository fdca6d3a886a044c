// A user's program that nvcc never sees. An exception and an error code cross from the library into it.

#include <cstdint>
#include <span>
#include <tasuki/tasuki.hpp>

int main() {
  tasuki::runtime rt;
  const auto data = rt.make_buffer<int>(4);
  rt.with(writes(data)).on_host([](std::span<int> all) { all[3] = 7; });
  rt.with(reads(data)).launch([](tasuki::stream, tasuki::device_span<const int>) {});
  const auto result = data.host_read();
  if (result[3] != 7) return 1;

  try {
    static_cast<void>(rt.make_buffer<int>(SIZE_MAX));
  } catch (const tasuki::error& error) {
    return error.code() == tasuki::errc::invalid_argument ? 0 : 2;
  }
  return 3;
}
