#include <barrier>
#include <stdexcept>

#include "support/support.hpp"

namespace tasuki::testing::per_stream_test {
namespace {

constexpr options small{.max_streams = 10, .max_jobs_per_stream = 16};

/// Can be neither copied nor moved.
class resource {
 public:
  explicit resource(std::atomic<int>& alive) : alive_(alive) { ++alive_; }
  resource(const resource&) = delete;
  resource& operator=(const resource&) = delete;
  ~resource() { --alive_; }

  word uses = 0;

 private:
  std::atomic<int>& alive_;
};

class per_stream_objects : public ::testing::Test {
 protected:
  per_stream<resource> make() {
    return {rt_, [this](stream) { return resource(alive_); }};
  }

  /// Whatever was due to be destroyed before has been.
  void let_workers_catch_up() { rt_.with().on_host(nothing).wait(); }

  std::atomic<int> alive_{0};
  test_runtime rt_{small};
};

TEST_F(per_stream_objects, are_made_on_first_use_one_for_each_stream) {
  const auto objects = make();
  EXPECT_EQ(alive_, 0);
  std::barrier all_alive(4);
  on_threads(4, [&](std::size_t) {
    for (word i = 0; i != 20; ++i) rt_.with().launch([&](stream s) { EXPECT_EQ(objects[s].uses++, i); });
    all_alive.arrive_and_wait();
  });
  EXPECT_EQ(alive_, 4);
}

TEST_F(per_stream_objects, go_only_when_their_jobs_have_finished) {
  const gate running;
  rt_.with().launch([&, objects = make()](stream s) {
    ++objects[s].uses;
    running.hold(s);
  });
  let_workers_catch_up();
  EXPECT_EQ(alive_, 1);
  running.open();
  EXPECT_TRUE(eventually([&] { return alive_ == 0; }));
}

TEST_F(per_stream_objects, are_made_outside_a_capture_and_kept_by_replays) {
  const gate running;
  const graph pipeline(
      rt_, [](stream s, words to, const per_stream<resource>& objects) { add(s, to, ++objects[s].uses); });
  const auto data = rt_.make_buffer<word>(4);
  auto objects = make();
  for (int i = 0; i != 2; ++i) rt_.with(writes(data)).launch(pipeline(objects)).wait();
  EXPECT_EQ(rt_.stats().graph_fallbacks, 1U);
  rt_.with().launch(running.body());
  rt_.with(writes(data)).launch(pipeline(objects));
  EXPECT_EQ(rt_.stats().graph_replays, 1U);

  objects = make();
  rt_.with(writes(data)).launch(pipeline(objects));
  let_workers_catch_up();
  EXPECT_EQ(alive_, 2);
  running.open();
  EXPECT_TRUE(eventually([&] { return alive_ == 1; }));
  EXPECT_TRUE(all_equal(data, 1 + 2 + 2 + 1));
}

TEST_F(per_stream_objects, end_a_capture_without_an_exception_and_repeat_none_of_it) {
  const graph pipeline(rt_, [](stream s, words to, const per_stream<word>& amounts) noexcept {
    add(s, to, 100);
    add(s, to, amounts[s]);
  });
  const per_stream<word> amounts(rt_, [](stream) { return word{7}; });
  const auto data = rt_.make_buffer<word>(4);
  for (int i = 0; i != 3; ++i) rt_.with(writes(data)).launch(pipeline(amounts));
  EXPECT_TRUE(all_equal(data, 3 * 107));
  EXPECT_EQ(rt_.stats().graph_fallbacks, 1U);
  EXPECT_EQ(rt_.stats().graph_replays, 1U);
}

TEST_F(per_stream_objects, pass_on_a_failure_and_refuse_misuse) {
  std::atomic<int> tries{0};
  const per_stream<int> flaky(rt_, [&](stream) { return ++tries == 1 ? throw std::range_error("first") : 7; });
  EXPECT_THROW(rt_.with().launch([&](stream s) { return flaky[s]; }), std::range_error);
  std::optional<stream> kept;
  rt_.with().launch([&](stream s) {
    EXPECT_EQ(flaky[kept.emplace(s)], 7);
    EXPECT_EQ(code_of([&] { return per_stream<int>()[s]; }), errc::invalid_argument);
  });
  EXPECT_EQ(code_of([&] { return flaky[*kept]; }), errc::invalid_argument);
  test_runtime other(small);
  EXPECT_EQ(code_of([&] { other.with().launch([&](stream s) { return flaky[s]; }); }), errc::invalid_argument);
}

}  // namespace
}  // namespace tasuki::testing::per_stream_test
