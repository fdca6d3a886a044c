// A program that knows nothing of CUDA. It loads the plugin that its argument names, and calls it from 8
// threads.

#include <dlfcn.h>

#include <atomic>

#include "../common.hpp"
#include "plugin.h"

using namespace example;

int main(int argc, char** argv) {
  void* const plugin = argc == 2 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : nullptr;
  if (plugin == nullptr) {
    std::fprintf(stderr, "%s\n", argc == 2 ? dlerror() : "give the path of a plugin");  // NOLINT(concurrency-*)
    return broken;
  }
  const auto open = reinterpret_cast<decltype(&plugin_open)>(dlsym(plugin, "plugin_open"));
  const auto scale = reinterpret_cast<decltype(&plugin_scale)>(dlsym(plugin, "plugin_scale"));
  const auto close = reinterpret_cast<decltype(&plugin_close)>(dlsym(plugin, "plugin_close"));
  if (open == nullptr || scale == nullptr || close == nullptr || open() != 0) {
    std::fprintf(stderr, "%s is no plugin, or cannot start\n", argv[1]);
    return broken;
  }

  std::atomic<int> wrong{0};
  on_threads(8, [&](int id) {
    const std::vector<float> in(4096, static_cast<float>(id));
    for (int round = 0; round != 100; ++round) {
      std::vector<float> out(in.size(), -1);
      if (scale(in.data(), out.data(), in.size(), 2) != 0 ||
          std::ranges::count(out, 2 * in[0]) != std::ssize(out))
        ++wrong;
    }
  });
  if (close() != 0 || dlclose(plugin) != 0) return broken;

  std::printf("%d of 800 replies are wrong\n", wrong.load());
  return verdict(wrong != 0, "threads got each other's data");
}
