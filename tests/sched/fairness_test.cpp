// Nobody waits behind others' load: groups take turns, and urgent work starves nothing.

#include <sched.h>

#include <latch>

#include "support/batches.hpp"
#include "support/support.hpp"
#include "sync/parallel.hpp"
#include "sync/process.hpp"

namespace tasuki::testing::fairness_test {
namespace {

constexpr std::size_t mib = std::size_t{1} << 20U;

/// Calls in groups 'a' and 'b', or for '-' in none.
class tenants {
 public:
  explicit tenants(runtime& rt) : a_(rt.make_group()), b_(rt.make_group()) {}

  template <class Request>
  Request operator()(char name, Request request) const {
    if (name != '-') request.group(name == 'a' ? a_ : b_);
    return request;
  }

 private:
  group a_;
  group b_;
};

constexpr std::string_view floods = "aaaa---bb";
constexpr std::string_view in_turns = "a-ba-ba-a";

TEST(fairness, groups_take_turns_at_the_dispatchers) {
  std::string order;
  test_runtime rt({.dispatchers = 1});
  const tenants in(rt);
  const gate dispatcher;
  rt.with().submit([&](stream) { dispatcher.hold_this_thread(); });
  ASSERT_TRUE(dispatcher.reached());
  for (const char name : floods) in(name, rt.with()).submit([&order, name](stream) { order += name; });
  dispatcher.open();
  rt.shutdown();
  EXPECT_EQ(order, in_turns);
}

TEST(fairness, a_chain_of_jobs_keeps_no_dispatcher_from_another_group) {
  std::string order;
  test_runtime rt({.dispatchers = 1});
  const tenants in(rt);
  const token chain = rt.make_token();
  const gate dispatcher;
  rt.with(writes(chain)).submit([&](stream) { dispatcher.hold_this_thread(); });
  ASSERT_TRUE(dispatcher.reached());
  for (int i = 0; i != 4; ++i) rt.with(writes(chain)).submit([&](stream) { order += '-'; });
  in('b', rt.with()).submit([&](stream) { order += 'b'; });
  dispatcher.open();
  rt.shutdown();
  EXPECT_EQ(order, "b----");
}

TEST(fairness, groups_take_turns_at_a_pool) {
  std::string order;
  test_runtime rt({.dispatchers = 1});
  const tenants in(rt);
  const pool<int> members(rt, 1, [](std::size_t) { return 0; });
  const gate kernel;
  rt.with(one_of(members)).launch(kernel.body());
  for (const char name : floods) {
    in(name, rt.with(one_of(members))).submit([&order, name](stream, int&) { order += name; });
    rt.with().submit(nothing).wait();
  }
  kernel.open();
  rt.shutdown();
  EXPECT_EQ(order, in_turns);
}

TEST(fairness, the_batches_of_groups_take_turns_at_a_full_stream) {
  test_runtime rt({.max_streams = 1, .max_jobs_per_stream = 1, .dispatchers = 1});
  const tenants in(rt);
  const gate kernel;
  rt.with().launch(kernel.body());
  const mixer mixing(rt, exactly(1));
  for (const char name : std::string("aaab")) {
    in(name, mixing.on(rt.make_buffer<word>(1))).submit(mixing.kind(static_cast<word>(name)));
    rt.with().on_host(nothing).wait();
  }
  kernel.open();
  rt.shutdown();
  EXPECT_EQ(mixing.batches(), (salt_lists{{'a'}, {'b'}, {'a'}, {'a'}}));
}

TEST(fairness, groups_take_turns_at_memory) {
  std::string order;
  test_runtime rt({.max_device_bytes = mib, .dispatchers = 1});
  const tenants in(rt);
  const gate kernel;
  rt.with(writes(rt.make_buffer<octet>(mib))).launch(kernel.body());
  for (const char name : floods) {
    in(name, rt.with(writes(rt.make_buffer<octet>(mib)))).submit([&order, name](stream, auto) {
      order += name;
    });
    rt.with().submit(nothing).wait();
  }
  kernel.open();
  rt.shutdown();
  EXPECT_EQ(order, "aa-ba-ba-");  // the first was being served when the others came
}

/// All the workers but one are kept busy, and that one waits at a gate.
class one_worker : public ::testing::Test {
 protected:
  one_worker() {
    for (std::size_t i = 0; i != detail::parallel::workers(); ++i)
      rt_.with().on_host([this] { (occupied_++ == 0 ? own_ : others_).hold_this_thread(); });
    EXPECT_TRUE(eventually([&] { return occupied_ == detail::parallel::workers(); }));
  }
  ~one_worker() override {
    others_.open();
    rt_.shutdown();
  }

  std::string order_of(std::size_t count) {
    rt_.with().submit(nothing).wait();  // the one dispatcher has passed them all on
    own_.open();
    EXPECT_TRUE(eventually([&] { return noted_ == count; }));
    return order_;
  }
  auto note(char name) {
    return [this, name](auto...) {
      order_ += name;
      ++noted_;
    };
  }

  std::string order_;
  std::atomic<std::size_t> noted_{0};
  std::atomic<std::size_t> occupied_{0};
  test_runtime rt_{{.dispatchers = 1}};
  gate own_;
  gate others_;
};

TEST_F(one_worker, takes_the_callbacks_of_groups_in_turn) {
  const tenants in(rt_);
  for (const char name : floods) {
    const job ended = in(name, rt_.with()).launch(nothing);
    ended.wait();
    ended.then(note(name));
  }
  EXPECT_EQ(order_of(floods.size()), in_turns);
}

TEST_F(one_worker, gives_normal_callbacks_one_turn_in_nine) {
  const job ended = rt_.with().launch(nothing);
  ended.wait();
  for (int i = 0; i != 2; ++i) ended.then(note('n'));
  for (int i = 0; i != 20; ++i) rt_.with().priority(priority::urgent).on_host(note('U'));
  EXPECT_EQ(order_of(22), "UUUUUUUUnUUUUUUUUnUUUU");
}

TEST(fairness, normal_jobs_get_one_turn_in_nine_beside_urgent_ones_and_their_chains) {
  for (const bool chained : {false, true}) {
    std::string order;
    test_runtime rt({.dispatchers = 1});
    const token chain = rt.make_token();
    const gate dispatcher;
    rt.with(writes(chain)).submit([&](stream) { dispatcher.hold_this_thread(); });
    ASSERT_TRUE(dispatcher.reached());
    for (int i = 0; i != 20; ++i) {
      const token own = chained ? chain : rt.make_token();
      rt.with(writes(own)).priority(priority::urgent).submit([&](stream) { order += 'U'; });
    }
    for (int i = 0; i != 2; ++i) rt.with().submit([&](stream) { order += 'n'; });
    dispatcher.open();
    rt.shutdown();
    EXPECT_EQ(order, "UUUUUUUUnUUUUUUUUnUUUU");
  }
}

TEST(fairness, a_group_with_nothing_pending_gets_one_job_into_a_full_queue) {
  test_runtime rt({.max_pending_jobs = 3});
  const tenants in(rt);
  const auto data = rt.make_buffer<word>(1);
  const auto held = data.host_write();
  const auto attempt = [&](char name) { return in(name, rt.with(reads(data))).try_submit(nothing); };
  for (int i = 0; i != 3; ++i) EXPECT_TRUE(attempt('a'));
  EXPECT_FALSE(attempt('a'));
  for (int i = 0; i != 3; ++i) in('b', rt.with()).priority(priority::urgent).submit(nothing).wait();
  for (const char name : {'b', '-'}) {
    EXPECT_TRUE(attempt(name));
    EXPECT_EQ(attempt(name).error(), errc::overloaded);
  }
}

TEST(fairness, an_urgent_allocation_that_fits_passes_a_large_one_which_is_still_served) {
  test_runtime rt({.max_device_bytes = 64 * mib});
  const gate kernel;
  rt.with(writes(rt.make_buffer<octet>(40 * mib))).launch(kernel.body());
  const std::jthread large(
      [&] { EXPECT_TRUE(rt.make_buffer<octet>(48 * mib, {.placement = placement::device})); });
  ASSERT_TRUE(blocked_threads(rt, 1));
  const auto attempt = [&](std::size_t bytes, priority level) {
    return rt.with(writes(rt.make_buffer<octet>(bytes))).priority(level).try_launch(nothing);
  };
  EXPECT_FALSE(attempt(4096, priority::normal));
  for (int i = 0; i != 10; ++i) attempt(8 * mib, priority::urgent).value().wait();
  EXPECT_FALSE(attempt(20 * mib, priority::urgent));  // it fits now, but the large one then never would

  // Nor may several that overlap keep more than the large one leaves.
  const gate urgent_kernel;
  rt.with(writes(rt.make_buffer<octet>(12 * mib))).priority(priority::urgent).launch(urgent_kernel.body());
  EXPECT_FALSE(attempt(8 * mib, priority::urgent));
  kernel.open();
  EXPECT_TRUE(blocked_threads(rt, 0));
}

TEST(fairness, idle_threads_keep_no_stream_from_a_new_request) {
  constexpr std::size_t idle_count = 20;
  test_runtime rt({.max_streams = 5});
  const gate kernel;
  std::latch have_launched(idle_count);
  std::latch may_end(1);
  std::vector<std::jthread> idle;
  for (std::size_t i = 0; i != idle_count; ++i) {
    idle.emplace_back([&] {
      rt.with().launch(nothing).wait();
      have_launched.count_down();
      may_end.wait();
      rt.with().launch(nothing).wait();
    });
  }
  have_launched.wait();
  for (int i = 0; i != 4; ++i) std::jthread([&] { rt.with().launch(kernel.body()); }).join();
  EXPECT_TRUE(rt.with().launch(nothing).wait_for(10s));
  kernel.open();
  may_end.count_down();
}

TEST(fairness, a_thread_that_is_pinned_to_one_core_does_not_lower_the_count_of_cores) {
  const unsigned all = detail::process::cores();
  if (all == 1) GTEST_SKIP() << "skipped: this test needs two cores";
  std::jthread([&] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(static_cast<unsigned>(sched_getcpu()), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(detail::process::cores(), all);
  }).join();
}

}  // namespace
}  // namespace tasuki::testing::fairness_test
