// A bad kernel launch must fail its job although the shared library has a CUDA runtime of its own, whose last
// error says nothing about this program's launches.

#include <cstdio>
#include <tasuki/tasuki.hpp>

#include "graph_module.hpp"

namespace {

constexpr int skipped = 77;
constexpr unsigned too_many = 4096;
const std::error_code failed = tasuki::errc::job_failed;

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

void launch_block(tasuki::stream s, unsigned threads) { body_with(threads)(s); }

bool graphs_of_another_module_work(tasuki::runtime& rt) {
  const launching_graph own(rt, launch_block);
  const launching_graph foreign = make_graph_in_module(rt);
  const launching_graph with_own_body = make_graph_in_module(rt, launch_block);
  const calling_graph calling = make_calling_graph_in_module(rt);
  bool ok = true;
  const auto expect = [&](std::error_code outcome, const char* what, const auto& body) {
    for (int round = 0; round != 3; ++round)
      ok &= ends_with(outcome, what, [&] { return rt.with().launch(body); });
  };
  expect(failed, "a bad launch in another module's graph", foreign(too_many));
  expect(failed, "the same where the body is this module's", with_own_body(too_many));
  expect(failed, "the same before it calls a graph of its module", calling(too_many, &foreign, 1U));
  expect(failed, "a bad launch before it calls a graph of this module", [&](tasuki::stream s) {
    launch_block(s, too_many);
    calling(1U, &own, 1U)(s);
  });
  // A new graph, because one whose captures have broken might not try another.
  const launching_graph inner = make_graph_in_module(rt, launch_block);
  expect(failed, "this module's bad launch inside two graphs of the other", calling(1U, &inner, too_many));
  expect(failed, "the inner one alone afterwards", inner(too_many));
  expect({}, "a good launch inside both", calling(1U, &inner, 1U));
  const launching_graph own_inner(rt, launch_block_in_module);
  expect(failed, "the other's bad launch in this module's graph, inside its own",
         calling(1U, &own_inner, too_many));
  expect(failed, "a bad launch in a function of the other module",
         [](tasuki::stream s) { launch_block_in_module(s, too_many); });
  fail_a_call_in_module();
  expect({}, "a good graph after an old error of its module", foreign(2U));
  return ok;
}

}  // namespace

int main() {
  tasuki::runtime rt;
  if (rt.backend() != tasuki::backend_kind::cuda) {
    std::puts("skipped: this test needs a GPU");
    return skipped;
  }
  bool ok = ends_with(failed, "a bad launch", [&] { return rt.with().launch(body_with(too_many)); });
  ok &= ends_with({}, "the next launch", [&] { return rt.with().launch(body_with(1)); });
  ok &= ends_with(failed, "a bad submit", [&] { return rt.with().submit(body_with(too_many)); });
  ok &= ends_with({}, "the next submit", [&] { return rt.with().submit(body_with(1)); });
  return ok && graphs_of_another_module_work(rt) ? 0 : 1;
}
