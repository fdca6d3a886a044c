// The part of bad_launch.cu that needs no GPU: the verbs hand the shared library the `cudaGetLastError` of the
// calling module, and the library's own copy is out of that module's reach.

#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <cstdio>
#include <tasuki/tasuki.hpp>

#include "graph_module.hpp"

namespace {

tasuki::detail::last_error_reader handed_over = nullptr;

bool expect(bool holds, const char* what) {
  std::printf("%s: %s\n", holds ? "ok" : "FAILED", what);
  return holds;
}

bool own_reader_was_handed_over() {
  const auto reader = std::exchange(handed_over, nullptr);
  return reinterpret_cast<void*>(reader) == reinterpret_cast<void*>(&cudaGetLastError);
}

}  // namespace

// These take the place of the library's entry points, to see what the headers pass.

tasuki::job tasuki::detail::launch(const call& /*request*/, const borrowed_body& body) {
  handed_over = body.last_error;
  return {};
}

tasuki::job tasuki::detail::submit(const call& /*request*/, const body_source& body) {
  handed_over = body.last_error;
  return {};
}

void tasuki::detail::enqueue_graph(graph_cache* /*cache*/, stream /*where*/, const std::string& /*key*/,
                                   const borrowed_body& body) {
  handed_over = body.last_error;
}

int main() {
  tasuki::runtime rt({.backend = tasuki::backend_kind::cpu});
  rt.with().launch([](tasuki::stream) {});
  bool ok = expect(own_reader_was_handed_over(), "launch passes this program's cudaGetLastError");
  rt.with().submit([](tasuki::stream) {});
  ok &= expect(own_reader_was_handed_over(), "submit passes this program's cudaGetLastError");
  const auto no_stream = tasuki::detail::internals::make<tasuki::stream>(tasuki::backend_kind::cpu, nullptr);
  launching_graph(rt, [](tasuki::stream, unsigned) {})(1U)(no_stream);
  ok &= expect(own_reader_was_handed_over(), "a graph made here passes this program's cudaGetLastError");
  make_graph_in_module(rt)(1U)(no_stream);
  ok &= expect(handed_over == reader_of_module() && !own_reader_was_handed_over(),
               "a graph made in another module passes that one's");
  ok &= expect(dlsym(RTLD_NEXT, "cudaGetLastError") == nullptr, "no shared library offers another");
  return ok ? 0 : 1;
}
