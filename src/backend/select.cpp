#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "backend/backend.hpp"
#include "base/failure.hpp"
#include "base/text.hpp"
#include "sync/process.hpp"

namespace tasuki {

std::string_view to_string(backend_kind kind) noexcept {
  switch (kind) {
    case backend_kind::automatic:
      return "automatic";
    case backend_kind::cuda:
      return "cuda";
    case backend_kind::cpu:
      return "cpu";
  }
  return "unknown";
}

namespace detail {
namespace {

backend_kind from_environment() {
  const char* const value = std::getenv("TASUKI_BACKEND");  // NOLINT(concurrency-mt-unsafe): we never set any
  if (value == nullptr || *value == '\0') return backend_kind::automatic;
  for (const auto kind : {backend_kind::automatic, backend_kind::cuda, backend_kind::cpu}) {
    if (to_string(kind) == value) return kind;
  }
  throw failure(errc::invalid_argument,
                concat("TASUKI_BACKEND is ", quote(value), ", but must be cuda, cpu or automatic"));
}

}  // namespace

#ifndef TASUKI_WITH_CUDA
std::unique_ptr<backend> make_cuda_backend(int /*device*/, std::string& absent) {
  absent = "the library was built without CUDA";
  return nullptr;
}
#endif

std::unique_ptr<backend> make_backend(backend_kind kind, int device) {
  if (kind > backend_kind::cpu) throw failure(errc::invalid_argument, "options::backend is no backend_kind");
  if (device < 0) throw failure(errc::invalid_argument, concat("device ", device, " does not exist"));
  if (kind == backend_kind::automatic) kind = from_environment();
  if (kind != backend_kind::cpu) {
    std::string absent;
    if (auto cuda = make_cuda_backend(device, absent)) return cuda;
    if (kind == backend_kind::cuda) throw failure(errc::unsupported, "no GPU can be used: " + absent);
  }
  return make_cpu_backend(device);
}

std::size_t host_memory_bytes() noexcept {
  const auto installed =
      static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES)) * static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  return std::min(installed, process::memory_limit());
}

}  // namespace detail
}  // namespace tasuki
