// A plugin that uses each kind of thread that the library has. unload.cpp loads it.

#include <algorithm>
#include <future>
#include <memory>
#include <span>
#include <tasuki/tasuki.hpp>

namespace {

void add_second_to_first(std::span<int> all) { all[0] += all[1]; }

}  // namespace

extern "C" {

void* plugin_start() { return new tasuki::runtime({.max_streams = 5, .dispatchers = 2}); }

void plugin_stop(void* runtime) { delete static_cast<tasuki::runtime*>(runtime); }

/// Gives twice the value.
int plugin_double(void* runtime, int value, bool on_workers) {
  auto& rt = *static_cast<tasuki::runtime*>(runtime);
  const auto data = rt.make_buffer<int>(16);
  std::ranges::fill(data.host_write(), value);
  rt.with(reads(data)).launch([](tasuki::stream, tasuki::device_span<const int>) {});
  rt.with(reads(data)).submit([](tasuki::stream, tasuki::device_span<const int>) {});
  if (on_workers) {
    const auto called_back = std::make_shared<std::promise<void>>();
    auto called = called_back->get_future();
    rt.with(writes(data)).on_host(add_second_to_first).then([=](std::error_code) { called_back->set_value(); });
    called.wait();
  } else {
    const auto lease = data.host_write();
    add_second_to_first(lease.span());
  }
  const auto result = data.host_read();
  return result[0];
}
}
