// Usage: tasuki_unload static|shared PLUGIN
// Closes a plugin while threads that have used the library through it live on, and then lets them exit.

#include <dlfcn.h>
#include <malloc.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <iterator>
#include <latch>
#include <string_view>
#include <thread>
#include <vector>

namespace {

constexpr int rounds = 100;
constexpr int weighed_rounds = 50;
constexpr int thread_count = 8;

void require(bool holds, const char* otherwise) {
  if (holds) return;
  static_cast<void>(std::fprintf(stderr, "FAILED: %s\n", otherwise));
  std::_Exit(1);
}

void* loaded(void* result) {
  if (result == nullptr)
    require(false, dlerror());  // NOLINT(concurrency-mt-unsafe): glibc keeps one per thread
  return result;
}

void run_round(const char* path, bool shared, bool on_workers) {
  void* const plugin = loaded(dlopen(path, RTLD_NOW));
  const auto start = reinterpret_cast<void* (*)()>(loaded(dlsym(plugin, "plugin_start")));
  const auto twice = reinterpret_cast<int (*)(void*, int, bool)>(loaded(dlsym(plugin, "plugin_double")));
  const auto stop = reinterpret_cast<void (*)(void*)>(loaded(dlsym(plugin, "plugin_stop")));

  // Not on the main thread, where the library makes a thread_local that by itself keeps its module loaded.
  void* runtime = nullptr;
  std::thread([&] { runtime = start(); }).join();

  std::latch used(thread_count);
  std::latch closed(1);
  std::vector<std::thread> threads;
  threads.reserve(thread_count);
  for (int id = 1; id <= thread_count; ++id) {
    threads.emplace_back([&, id] {
      require(twice(runtime, id, on_workers) == 2 * id, "the plugin's answer is wrong");
      used.count_down();
      closed.wait();
    });
  }
  used.wait();
  stop(runtime);
  require(dlclose(plugin) == 0, "dlclose failed");
  if (shared) require(dlopen(path, RTLD_NOW | RTLD_NOLOAD) == nullptr, "the plugin itself was not unloaded");
  closed.count_down();
  for (auto& thread : threads) thread.join();
}

/// LeakSanitizer misses what is still reachable, such as a record of each thread that has gone.
struct usage {
  long heap_bytes = static_cast<long>(mallinfo2().uordblks);
  long files = std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
};

}  // namespace

int main(int argc, char** argv) {
  require(argc == 3, "usage: tasuki_unload static|shared PLUGIN");
  const bool shared = std::string_view(argv[1]) == "shared";

  for (int round = 0; round != rounds; ++round) run_round(argv[2], shared, true);

  // Each of oneTBB's workers fills a bounded cache of jobs, too slowly to be told from a leak.
  const usage before;
  for (int round = 0; round != weighed_rounds; ++round) run_round(argv[2], shared, false);
  const usage after;
  const long growth = (after.heap_bytes - before.heap_bytes) / weighed_rounds;
  std::printf("the heap grew by %ld bytes a round\n", growth);
  static_cast<void>(std::fflush(stdout));
  require(growth < 512, "memory leaks");
  require(after.files == before.files, "file descriptors leak");
}
