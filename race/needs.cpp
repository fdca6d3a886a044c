#include "needs.hpp"

#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <sstream>
#include <stdexcept>
#include <vector>

#include "base/text.hpp"

namespace tasuki::race {
namespace {

namespace fs = std::filesystem;
using detail::concat;
using detail::quote;

constexpr const char* sanitizer_name = "libsanitizer-public.so";

std::vector<fs::path> folders_in(const char* variable) {
  const char* const value = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe): there is one thread
  std::vector<fs::path> all;
  std::istringstream list(value != nullptr ? value : "");
  for (std::string each; std::getline(list, each, ':');) {
    if (!each.empty()) all.emplace_back(each);
  }
  return all;
}

fs::path fit_to_preload(const fs::path& library) {
  fs::path whole = fs::absolute(library).lexically_normal();
  if (whole.string().find_first_of(" :") == std::string::npos) return whole;
  throw std::runtime_error(
      concat(quote(whole.string()), " has a space or a colon in its path, so the loader cannot preload it"));
}

enum verdict : std::uint8_t { usable, no_driver, no_device };

verdict ask_driver() {
  void* const driver = dlopen("libcuda.so.1", RTLD_LAZY);
  if (driver == nullptr) return no_driver;
  const auto start = reinterpret_cast<int (*)(unsigned)>(dlsym(driver, "cuInit"));
  return start != nullptr && start(0) == 0 ? usable : no_device;
}

}  // namespace

void require_gpu() {
  // In a child, so that this process has none of the driver's threads.
  const pid_t child = fork();
  if (child == 0) std::_Exit(ask_driver());
  int status = -1;
  waitpid(child, &status, 0);
  if (status == 0) return;
  throw std::runtime_error(WEXITSTATUS(status) == no_driver
                               ? "there is no GPU: no NVIDIA driver is installed"
                               : "there is no GPU: the driver finds none that it can use");
}

fs::path find_sanitizer(const fs::path& given) {
  std::error_code ignored;
  if (!given.empty()) {
    const fs::path file = fs::is_directory(given, ignored) ? given / sanitizer_name : given;
    if (fs::is_regular_file(file, ignored) && file.filename().string().starts_with(sanitizer_name))
      return fit_to_preload(file);
    throw std::runtime_error(concat("there is no Sanitizer library: ", quote(given.string()),
                                    " neither is nor has ", sanitizer_name));
  }
  // The one that we were built against comes first, since the API's structures differ between versions.
  std::vector<fs::path> folders{TASUKI_SANITIZER_FOLDER};
  std::vector<fs::path> toolkits = folders_in("CUDA_HOME");
  for (const fs::path& each : folders_in("LD_LIBRARY_PATH")) folders.push_back(each);
  for (const fs::path& each : folders_in("PATH")) {
    if (const fs::path tool = fs::canonical(each / "compute-sanitizer", ignored); !tool.empty())
      toolkits.push_back(tool.parent_path().parent_path());
  }
  toolkits.emplace_back("/usr/local/cuda");
  for (const fs::path& each : toolkits)
    folders.insert(folders.end(), {each / "compute-sanitizer", each / "lib"});
  for (const fs::path& each : folders) {
    if (fs::is_regular_file(each / sanitizer_name, ignored)) return fit_to_preload(each / sanitizer_name);
  }
  throw std::runtime_error(
      concat("there is no Sanitizer library: ", sanitizer_name,
             " comes with the CUDA Toolkit's compute-sanitizer; name its folder with --sanitizer"));
}

fs::path find_agent() {
  const fs::path agent = fs::canonical("/proc/self/exe").parent_path() / TASUKI_AGENT_PATH;
  if (fs::exists(agent)) return fit_to_preload(agent);
  throw std::runtime_error(
      concat(quote(agent.lexically_normal().string()),
             " is missing: it is built only with CUDA and the headers of NVIDIA's Sanitizer API"));
}

}  // namespace tasuki::race
