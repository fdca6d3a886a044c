#include "shmem/nvshmem_settings.hpp"

#include <dlfcn.h>
#include <non_abi/nvshmem_version.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <string>
#include <string_view>

#include "base/text.hpp"

namespace tasuki::detail::nvshmem {
namespace {

constexpr std::size_t gib = std::size_t{1} << 30;

std::string variable(const std::string& name, const std::string& otherwise = {}) {
  const char* const value = std::getenv(name.c_str());  // NOLINT(concurrency-mt-unsafe): NVSHMEM reads it too
  return value != nullptr && *value != 0 ? value : otherwise;
}

std::string recased(std::string text, int (*change)(int)) {
  for (char& each : text) each = static_cast<char>(change(static_cast<unsigned char>(each)));
  return text;
}

/// Such as 1.5G.
std::size_t size_variable(const char* name, std::size_t otherwise) {
  const std::string text = recased(variable(name), std::tolower);
  char* suffix = nullptr;
  double bytes = std::strtod(text.c_str(), &suffix);
  if (!(bytes > 0)) return otherwise;
  for (std::size_t power = std::string_view("kmgt").find(*suffix) + 1; power != 0; --power) bytes *= 1024;
  return static_cast<std::size_t>(std::min(bytes, 0x1p62));
}

std::string plugin_for(bool by_id) {
  std::string way = must_ask_for_mpi() ? "MPI" : recased(variable("NVSHMEM_BOOTSTRAP", "PMI"), std::toupper);
  if (by_id) way = "UID";
  if (way == "PLUGIN") return variable("NVSHMEM_BOOTSTRAP_PLUGIN", "the one in NVSHMEM_BOOTSTRAP_PLUGIN");
  if (way == "PMI") way = recased(variable("NVSHMEM_BOOTSTRAP_PMI", "PMI"), std::toupper);
  std::erase(way, '-');
  return variable(
      "NVSHMEM_BOOTSTRAP_" + way + "_PLUGIN",
      concat("nvshmem_bootstrap_", recased(way, std::tolower), ".so.", NVSHMEM_BOOTSTRAP_PLUGIN_MAJOR_VERSION));
}

/// With its final slash. NVSHMEM looks there first.
std::string folder_of_host_library() {
  Dl_info found{};
  if (dladdr(dlsym(RTLD_DEFAULT, "nvshmemx_hostlib_finalize"), &found) == 0) return {};
  const std::string path = found.dli_fname;
  return path.substr(0, path.rfind('/') + 1);
}

}  // namespace

bool must_ask_for_mpi() {
  return !variable("OMPI_COMM_WORLD_SIZE").empty() && variable("NVSHMEM_BOOTSTRAP").empty() &&
         variable("NVSHMEM_BOOTSTRAP_PMI").empty();
}

void check_plugin(bool by_id, const call_site& call) {
  const std::string plugin = plugin_for(by_id);
  std::string why;
  for (const std::string& path : {plugin, folder_of_host_library() + plugin}) {
    if (dlopen(path.c_str(), RTLD_NOW) != nullptr) return;  // and stays, since NVSHMEM loads it next
    why = dlerror();                                        // NOLINT(concurrency-mt-unsafe): it is per thread
  }
  throw call.failure(errc::unsupported, "NVSHMEM's plugin cannot be loaded: " + escape(why));
}

std::size_t largest_heap(std::size_t free_bytes) {
  const bool grows = std::string_view("0nNfF").find(variable("NVSHMEM_DISABLE_CUDA_VMM", "0").front()) !=
                         std::string_view::npos &&
                     recased(variable("NVSHMEM_HEAP_KIND"), std::toupper) != "SYSMEM";
  if (!grows) return size_variable("NVSHMEM_SYMMETRIC_SIZE", gib);
  // It takes whole granules, and its own state has one of those that its limit allows.
  const std::size_t granule = size_variable("NVSHMEM_CUMEM_GRANULARITY", gib / 2);
  const auto less_one = [&](std::size_t bytes) { return bytes - std::min(bytes, granule); };
  return less_one(std::min(free_bytes, less_one(size_variable("NVSHMEM_MAX_MEMORY_PER_GPU", 128 * gib))));
}

}  // namespace tasuki::detail::nvshmem
