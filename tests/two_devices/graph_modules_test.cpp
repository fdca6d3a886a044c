// Graphs that other modules made, against the mock. Each module's CUDA runtime has a last error of its own.
// tests/package/bad_launch.cu has a real module, and needs a GPU.

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <functional>
#include <span>
#include <stdexcept>
#include <tasuki/tasuki.hpp>
#include <utility>
#include <vector>

#include "mock_cuda.hpp"
#include "support/support.hpp"

namespace tasuki::testing {
namespace {

struct fake_module {
  detail::last_error_reader take_last_error;
  void (*fail_a_launch)();
};

template <int Id>
thread_local int last_error_of = 0;

template <int Id>
constexpr fake_module another_module{[] { return std::exchange(last_error_of<Id>, 0); },
                                     [] { last_error_of<Id> = 1; }};

using module_id = std::size_t;
constexpr module_id own = 0;  ///< The module that launches the jobs.
constexpr module_id other = 1;
constexpr std::array modules{fake_module{detail::last_error_here, mock_cuda::fail_a_launch}, another_module<1>,
                             another_module<2>};

/// What `graph` does where that module has constructed it.
class graph_of {
 public:
  graph_of(runtime& rt, module_id maker, std::function<void(stream)> body)
      : cache_(detail::make_graph_cache(rt, {}, std::source_location::current())),
        reader_(modules.at(maker).take_last_error),
        body_(std::move(body)) {}

  void operator()(stream where) const {
    auto call = [&](stream on, const detail::view* /*views*/) { body_(on); };
    detail::enqueue_graph(cache_.get(), where, {}, detail::borrowed_body::of(call, reader_));
  }

 private:
  std::shared_ptr<detail::graph_cache> cache_;
  detail::last_error_reader reader_;
  std::function<void(stream)> body_;
};

/// The makers of one to three graphs, outermost first, in every combination.
std::vector<std::vector<module_id>> all_nestings() {
  std::vector<std::vector<module_id>> all{{}};
  for (std::size_t next = 0; all[next].size() != 3; ++next) {
    for (module_id maker = 0; maker != modules.size(); ++maker) {
      std::vector<module_id> longer = all[next];
      longer.push_back(maker);
      all.push_back(std::move(longer));
    }
  }
  all.erase(all.begin());
  return all;
}

struct bad_launch {
  std::size_t depth;  ///< Of the graph whose body has it.
  module_id in_module;
  bool before_inner_graph;
};

/// Whether the job's module has it, or the maker of a graph around it.
bool is_watched(const bad_launch& bad, std::span<const module_id> makers, std::size_t outermost) {
  const auto around = makers.first(bad.depth + 1).subspan(outermost);
  return bad.in_module == own || std::ranges::count(around, bad.in_module) != 0;
}

class graph_modules : public ::testing::Test {
 protected:
  /// Launches the outermost graph, and then the inner ones alone, which would show what that has left in their
  /// caches. Each several times, because a capture that lost a launch shows only when it is replayed.
  void expect_jobs_to_fail(const std::vector<module_id>& makers, const bad_launch& bad) {
    std::vector<graph_of> graphs;
    for (std::size_t depth = 0; depth != makers.size(); ++depth) {
      graphs.emplace_back(rt_, makers[depth], [&, depth](stream s) {
        if (depth == bad.depth && bad.before_inner_graph) modules.at(bad.in_module).fail_a_launch();
        if (depth + 1 != graphs.size()) graphs[depth + 1](s);
        if (depth == bad.depth && !bad.before_inner_graph) modules.at(bad.in_module).fail_a_launch();
      });
    }
    for (std::size_t first = 0; first <= bad.depth && is_watched(bad, makers, first); ++first) {
      for (int round = 0; round != 4; ++round) {
        ASSERT_EQ(code_of([&] { rt_.with().launch(graphs[first]).wait(); }), errc::job_failed)
            << "job " << round << " from depth " << first << " of " << ::testing::PrintToString(makers)
            << ", with a bad launch of module " << bad.in_module << " at depth " << bad.depth
            << (bad.before_inner_graph ? ", before" : ", after") << " any inner graph";
      }
    }
  }

  runtime rt_{{.backend = backend_kind::cuda}};
};

TEST_F(graph_modules, a_bad_launch_fails_every_job_however_graphs_nest) {
  for (const auto& makers : all_nestings()) {
    for (std::size_t depth = 0; depth != makers.size(); ++depth) {
      for (module_id in_module = 0; in_module != modules.size(); ++in_module) {
        for (const bool before : {true, false}) expect_jobs_to_fail(makers, {depth, in_module, before});
      }
    }
  }
}

TEST_F(graph_modules, a_broken_capture_leaves_the_inner_graph_cached_unless_another_module_made_the_outer) {
  for (const module_id maker : {own, other}) {
    int calls = 0;
    bool first = true;
    const graph_of inner(rt_, own, [&](stream) { ++calls; });
    const graph_of outer(rt_, maker, [&](stream s) {
      if (std::exchange(first, false)) throw std::runtime_error("breaks the capture");
      inner(s);
      inner(s);
    });
    rt_.with().launch(outer).wait();
    EXPECT_EQ(calls, maker == own ? 1 : 2);
  }
}

TEST_F(graph_modules, good_ones_are_one_capture_despite_an_old_error_of_their_module) {
  int calls = 0;
  const graph_of inner(rt_, other, [&](stream) { ++calls; });
  const graph_of outer(rt_, other, [&](stream s) { inner(s); });
  modules[other].fail_a_launch();
  for (int round = 0; round != 3; ++round) rt_.with().launch(outer).wait();
  EXPECT_EQ(calls, 1);
}

}  // namespace
}  // namespace tasuki::testing
