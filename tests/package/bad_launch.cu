// A bad kernel launch must fail its job although the shared library has a CUDA runtime of its own, whose last
// error says nothing about this program's launches.

#include <cstdio>
#include <tasuki/tasuki.hpp>

#include "graph_module.hpp"

namespace {

constexpr int skipped = 77;

__global__ void do_nothing() {}

auto body_with(unsigned threads) {
  return [threads](tasuki::stream s) { do_nothing<<<1, threads, 0, s>>>(); };
}

template <class Verb>
bool ends_with(std::error_code expected, const char* what, Verb verb) {
  std::error_code outcome;
  try {
    verb().wait();
  } catch (const tasuki::error& error) {
    outcome = error.code();
  }
  std::printf("%s: %s: %s\n", outcome == expected ? "ok" : "FAILED", what, outcome.message().c_str());
  return outcome == expected;
}

}  // namespace

int main() {
  tasuki::runtime rt;
  if (rt.backend() != tasuki::backend_kind::cuda) {
    std::puts("skipped: this test needs a GPU");
    return skipped;
  }
  constexpr unsigned too_many = 4096;
  const std::error_code failed = tasuki::errc::job_failed;
  bool ok = ends_with(failed, "a bad launch", [&] { return rt.with().launch(body_with(too_many)); });
  ok &= ends_with({}, "the next launch", [&] { return rt.with().launch(body_with(1)); });
  ok &= ends_with(failed, "a bad submit", [&] { return rt.with().submit(body_with(too_many)); });
  ok &= ends_with({}, "the next submit", [&] { return rt.with().submit(body_with(1)); });

  const launching_graph foreign = make_graph_in_module(rt);
  const auto run_graph = [&](unsigned threads) { return rt.with().launch(foreign(threads)); };
  const auto bad_then_graph = [&](tasuki::stream s) {
    body_with(too_many)(s);
    foreign(3U)(s);
  };
  for (int round = 0; round != 3; ++round) {
    ok &= ends_with(failed, "a bad launch in another module's graph", [&] { return run_graph(too_many); });
    fail_a_call_in_module();
    ok &= ends_with({}, "that graph after an old error of its module", [&] { return run_graph(2); });
    ok &= ends_with(failed, "a bad launch before that graph", [&] { return rt.with().launch(bad_then_graph); });
  }
  return ok ? 0 : 1;
}
