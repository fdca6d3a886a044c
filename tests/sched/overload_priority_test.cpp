// Urgent jobs pass other ready jobs, but never what they depend on.

#include <map>
#include <memory>

#include "backend/forwarding.hpp"
#include "runtime/engine.hpp"
#include "support/support.hpp"
#include "sync/parallel.hpp"

namespace tasuki::testing::overload_priority_test {
namespace {

constexpr options one_dispatcher{.max_streams = 2, .max_jobs_per_stream = 16, .dispatchers = 1};

priority level_of(char name) { return name < 'a' ? priority::urgent : priority::normal; }

TEST(urgent, bodies_pass_those_that_were_queued_first) {
  std::string order;
  test_runtime rt(one_dispatcher);
  const gate dispatcher;
  rt.with().submit([&](stream) { dispatcher.hold_this_thread(); });
  ASSERT_TRUE(dispatcher.reached());
  for (const char name : std::string("abXcYd")) {
    rt.with().priority(level_of(name)).submit([&order, name](stream) { order += name; });
  }
  dispatcher.open();
  rt.shutdown();
  EXPECT_EQ(order, "XYabcd");
}

TEST(urgent, host_jobs_pass_those_that_wait_for_a_worker) {
  std::string order;
  std::atomic<std::size_t> occupied{0};
  test_runtime rt(one_dispatcher);
  const gate one_worker;
  const gate other_workers;
  for (std::size_t i = 0; i != detail::parallel::workers(); ++i) {
    rt.with().on_host([&] { (occupied++ == 0 ? one_worker : other_workers).hold_this_thread(); });
  }
  EXPECT_TRUE(eventually([&] { return occupied == detail::parallel::workers(); }));
  job last;
  for (const char name : std::string("abXcYd")) {
    last = rt.with().priority(level_of(name)).on_host([&order, name] { order += name; });
  }
  rt.with().submit(nothing).wait();  // the one dispatcher has passed them all on
  one_worker.open();
  last.wait();
  EXPECT_EQ(order, "XYabcd");
  other_workers.open();
  rt.shutdown();
}

TEST(urgent, jobs_never_pass_their_dependencies) {
  test_runtime rt(one_dispatcher);
  const auto data = rt.make_buffer<word>(8);
  const auto step = [&](priority level, word salt) {
    return rt.with(writes(data)).priority(level).submit([salt](stream s, words to) { mix(s, to, {}, salt); });
  };
  const gate kernel;
  auto held = data.host_write();
  const job slow = rt.with(writes(data)).submit(kernel.body());
  word expected = 0;
  for (word salt = 1; salt != 9; ++salt) {
    step(salt % 2 == 0 ? priority::urgent : priority::normal, salt);
    expected = (expected * 3) + salt;
  }
  const job follower = rt.with().after(slow).priority(priority::urgent).submit(nothing);
  EXPECT_FALSE(follower.wait_for(0s));
  held.release();
  EXPECT_TRUE(kernel.reached());
  EXPECT_FALSE(follower.wait_for(5ms));
  kernel.open();
  EXPECT_TRUE(all_equal(data, expected));
}

TEST(urgent, jobs_run_while_the_ordinary_streams_are_full) {
  test_runtime rt({.max_streams = 1, .max_jobs_per_stream = 1});
  const auto data = rt.make_buffer<word>(8, {.placement = placement::mapped});
  const gate kernel;
  rt.with().launch(kernel.body());
  const job ordinary = rt.with().submit(nothing);
  const auto request = rt.with(writes(data)).priority(priority::urgent);
  const auto increment = [](stream s, words to) { add(s, to, 1); };
  request.launch(increment).wait();
  request.submit(increment).wait();
  EXPECT_TRUE(all_equal(data, 2));
  EXPECT_EQ(ordinary.status(), errc::pending);
}

/// Notes the priority of the stream on which the last body ran.
class priority_spy final : public detail::forwarding_backend {
 public:
  explicit priority_spy(std::atomic<priority>& last)
      : forwarding_backend(detail::make_backend(backend_kind::automatic, 0)), last_(last) {}

  detail::stream_id create_stream(priority level) override {
    return levels_.emplace(forwarding_backend::create_stream(level), level).first->first;
  }
  void run(detail::stream_id on, const body& work) override {
    last_ = levels_.at(on);
    forwarding_backend::run(on, work);
  }

 private:
  std::map<detail::stream_id, priority> levels_;
  std::atomic<priority>& last_;
};

TEST(urgent, jobs_and_only_they_run_on_high_priority_streams) {
  std::atomic<priority> last{};
  auto rt = detail::internals::make<runtime>(
      detail::engine::start(one_dispatcher, std::make_unique<priority_spy>(last)));
  const token chain = rt.make_token();
  for (const char name : std::string("aXbYZcd")) {
    const auto request = rt.with(writes(chain)).priority(level_of(name));
    request.launch(nothing);
    EXPECT_EQ(last, level_of(name));
    request.submit(nothing).wait();
    EXPECT_EQ(last, level_of(name));
  }
}

TEST(overload, a_chain_that_feeds_itself_starves_no_other_job) {
  for (const priority level : {priority::normal, priority::urgent}) {
    std::atomic<bool> other_ran{false};
    std::atomic<int> links{0};
    std::function<void(stream)> link;
    test_runtime rt({.max_streams = 2, .max_jobs_per_stream = 256, .dispatchers = 1});
    const auto next = rt.with(writes(rt.make_token())).priority(level);
    link = [&](stream) {
      ++links;
      if (!other_ran) static_cast<void>(next.try_submit(link));
    };
    next.submit(link);
    EXPECT_TRUE(eventually([&] { return links > 10; }));
    rt.with().priority(level).submit([&](stream) { other_ran = true; });
    EXPECT_TRUE(eventually([&] { return other_ran.load(); }));
    rt.shutdown();
  }
}

}  // namespace
}  // namespace tasuki::testing::overload_priority_test
