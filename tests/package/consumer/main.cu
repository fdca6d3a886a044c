// A user's program that needs nvcc's flags for C++20 and for lambdas on the device, and the linker's for a
// forgotten stream. Its plugin is beside it, under its own name and ".so".

#include <dlfcn.h>

#include <cstdio>
#include <string>
#include <tasuki/tasuki.hpp>

namespace {

__global__ void add_late(int* to, int amount) {
  for (int i = 0; i != 20; ++i) __nanosleep(1'000'000);
  *to += amount;
}

bool portable_code_works(tasuki::runtime& rt) {
  const auto data = rt.make_buffer<std::size_t>(4);
  rt.with(overwrites(data)).launch([](tasuki::stream s, tasuki::device_span<std::size_t> all) {
    tasuki::for_each(s, all.size(), [=] TASUKI_HOST_DEVICE(std::size_t i) { all[i] = i * i; });
  });
  return data.host_read()[3] == 9;
}

/// `add(to)` is to add 2. On the CPU backend any such work must be refused.
template <class Add>
bool ends_with(std::error_code expected, const char* what, tasuki::runtime& rt, Add add) {
  if (rt.backend() == tasuki::backend_kind::cpu) expected = tasuki::errc::unsupported;
  const auto data = rt.make_buffer<int>(1);
  data.host_write()[0] = 40;
  bool right = false;
  try {
    rt.with(writes(data)).launch([&](tasuki::stream, tasuki::device_span<int> all) { add(all.data()); });
    right = data.host_read()[0] == 42 && !expected;
  } catch (const tasuki::error& error) {
    right = error.code() == expected;
  }
  std::printf("%s: %s, on %s\n", right ? "ok" : "FAILED", what, rt.device_name().c_str());
  return right;
}

}  // namespace

int main(int, char** arguments) {
  void* const plugin = dlopen((std::string(arguments[0]) + ".so").c_str(), RTLD_NOW);
  if (plugin == nullptr) return std::puts(dlerror()), 2;
  const auto add_in_plugin = reinterpret_cast<void (*)(int*, int, unsigned)>(dlsym(plugin, "add_in_plugin"));

  tasuki::runtime rt;
  bool ok = portable_code_works(rt);
  for (int round = 0; round != 2; ++round) {  // a kernel's first launch waits for the whole device
    ok &= ends_with({}, "a forgotten stream", rt, [](int* to) { add_late<<<1, 1>>>(to, 2); });
    ok &= ends_with({}, "the same in a plugin", rt, [&](int* to) { add_in_plugin(to, 2, 1); });
  }
  ok &= ends_with(tasuki::errc::job_failed, "a bad launch in a plugin", rt,
                  [&](int* to) { add_in_plugin(to, 2, 4096); });
  return ok ? 0 : 1;
}
