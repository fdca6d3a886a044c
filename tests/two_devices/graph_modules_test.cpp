// Graphs that another module made, against the mock. That module's CUDA runtime has a last error of its own.
// tests/package/bad_launch.cu has a real module, and needs a GPU.

#include <gtest/gtest.h>

#include <functional>
#include <tasuki/tasuki.hpp>
#include <utility>

#include "mock_cuda.hpp"
#include "support/support.hpp"

namespace tasuki::testing {
namespace {

thread_local int last_error_of_module = 0;

void fail_a_launch_in_module() { last_error_of_module = 1; }

/// What `graph` does where the other module has constructed it.
class foreign_graph {
 public:
  foreign_graph(runtime& rt, std::function<void(stream)> body)
      : cache_(detail::make_graph_cache(rt, {}, std::source_location::current())), body_(std::move(body)) {}

  void operator()(stream where) const {
    auto call = [&](stream on, const detail::view* /*views*/) { body_(on); };
    const auto reader = [] { return std::exchange(last_error_of_module, 0); };
    detail::enqueue_graph(cache_.get(), where, {}, detail::borrowed_body::of(call, reader));
  }

 private:
  std::shared_ptr<detail::graph_cache> cache_;
  std::function<void(stream)> body_;
};

class graph_modules : public ::testing::Test {
 protected:
  /// Several, because a capture that lost a launch shows only when it is replayed.
  void expect_jobs_to_fail(const foreign_graph& body) {
    for (int round = 0; round != 4; ++round)
      EXPECT_EQ(code_of([&] { rt_.with().launch(body).wait(); }), errc::job_failed) << "job " << round;
  }

  runtime rt_{{.backend = backend_kind::cuda}};
};

TEST_F(graph_modules, a_bad_launch_in_either_module_fails_every_job) {
  expect_jobs_to_fail({rt_, [](stream) { fail_a_launch_in_module(); }});
  expect_jobs_to_fail({rt_, [](stream) { mock_cuda::fail_a_launch(); }});
}

TEST_F(graph_modules, an_inner_graph_keeps_no_capture_that_lost_a_launch) {
  const foreign_graph inner(rt_, [](stream) { mock_cuda::fail_a_launch(); });
  expect_jobs_to_fail({rt_, [&](stream s) { inner(s); }});
  expect_jobs_to_fail(inner);
}

TEST_F(graph_modules, an_inner_graph_hides_no_earlier_bad_launch) {
  const foreign_graph inner(rt_, nothing);
  for (const auto fail : {fail_a_launch_in_module, mock_cuda::fail_a_launch}) {
    const auto outer = [&](stream s) {
      fail();
      inner(s);
    };
    expect_jobs_to_fail({rt_, outer});
  }
}

TEST_F(graph_modules, good_ones_are_one_capture_despite_an_old_error_of_their_module) {
  int calls = 0;
  const foreign_graph inner(rt_, [&](stream) { ++calls; });
  const foreign_graph outer(rt_, [&](stream s) { inner(s); });
  fail_a_launch_in_module();
  for (int round = 0; round != 3; ++round) rt_.with().launch(outer).wait();
  EXPECT_EQ(calls, 1);
}

}  // namespace
}  // namespace tasuki::testing
