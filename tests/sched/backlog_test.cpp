// What a job or a wait must not hold up or hide while others are stuck. The tests that watch the heap under a
// backlog are in tests/heap.

#include <array>
#include <future>
#include <memory>

#include "support/batches.hpp"
#include "support/spy.hpp"
#include "support/stuck_workers.hpp"

namespace tasuki::testing::backlog_test {
namespace {

constexpr options small{.max_streams = 4, .max_jobs_per_stream = 8, .spin = 0us};

TEST(backlog, a_runtime_whose_jobs_were_waited_for_closes_without_a_worker) {
  auto rt = std::make_unique<test_runtime>(small);
  const stuck_workers workers;
  rt->with().submit([text = std::string(100, 'x')](stream) {}).wait();
  rt.reset();  // if this waits for a worker, the workers' gate runs out and fails the test
}

/// A finished job, which is all that is left of its runtime.
struct orphan {
  orphan() {
    // On a GPU, freeing a runtime would wait for the kernel at the test's gate.
    spied_runtime rt({.backend = backend_kind::cpu, .max_streams = 1, .max_jobs_per_stream = 1});
    const auto kept_by_backend = std::make_shared<int>();
    rt.before_calls([kept_by_backend](operation) {});
    backend = kept_by_backend;
    finished = rt->with().launch(nothing);
    finished.wait();
  }

  job finished;
  std::weak_ptr<int> backend;
};

// Whoever retires a stream's jobs must not be left to tear down another runtime's driver.
TEST(backlog, a_submitted_job_on_a_stream_keeps_no_runtime_that_it_followed) {
  test_runtime rt(small);
  orphan earlier;
  const gate running;
  const job follower = rt.with().after(std::move(earlier.finished)).submit(running.body());
  ASSERT_TRUE(running.reached());
  EXPECT_TRUE(eventually([&] { return earlier.backend.expired(); }));
  EXPECT_FALSE(follower.done());
}

TEST(backlog, a_launched_job_on_a_stream_keeps_no_runtime_that_it_followed) {
  test_runtime rt(small);
  orphan earlier;
  const gate running;
  const job follower = rt.with().after(std::move(earlier.finished)).launch(running.body());
  EXPECT_TRUE(eventually([&] { return earlier.backend.expired(); }));
  EXPECT_FALSE(follower.done());
}

TEST(backlog, a_batched_launch_that_waits_for_its_turn_shows_in_the_statistics) {
  constexpr word turns = 3;
  test_runtime rt({.max_streams = 16, .max_jobs_per_stream = 8, .spin = 0us});
  const std::array<gate, turns> in_function;
  const mixer mixing(rt, {}, [&](stream, batch<mix_job> jobs) {
    if (jobs[0].salt < turns) in_function.at(jobs[0].salt).hold_this_thread();
  });
  const auto data = make_buffers(rt, turns + 1, 8, placement::mapped);
  const auto launch = [&](word salt) { mixing.on(data[salt]).launch(mixing.kind(salt)); };
  std::vector<std::jthread> callers;
  for (word salt = 0; salt != turns; ++salt) {
    callers.emplace_back(launch, salt);
    EXPECT_TRUE(in_function.at(salt).reached());
  }

  const std::uint64_t waits = rt.stats().host_waits;
  callers.emplace_back(launch, turns);
  EXPECT_TRUE(blocked_threads(rt, 1));
  for (const gate& each : in_function) each.open();
  callers.clear();
  EXPECT_GT(rt.stats().host_waits, waits);
  EXPECT_EQ(rt.stats().threads_blocked, 0U);
}

TEST(backlog, a_cancel_that_waits_for_a_dispatcher_shows_in_the_statistics) {
  spied_runtime rt(small);
  const auto unallocated = rt->make_buffer<word>(8);
  const gate in_driver;
  rt.before_calls([&in_driver](operation call) {
    if (call == operation::allocate) in_driver.hold_this_thread();
  });
  const job unwanted = rt->with(writes(unallocated)).submit(nothing);
  EXPECT_TRUE(in_driver.reached());

  const std::uint64_t waits = rt->stats().host_waits;
  auto cancelled = std::async(std::launch::async, [&] { return unwanted.cancel(); });
  EXPECT_TRUE(blocked_threads(*rt, 1));
  in_driver.open();
  EXPECT_TRUE(cancelled.get());
  EXPECT_GT(rt->stats().host_waits, waits);
  EXPECT_EQ(rt->stats().threads_blocked, 0U);
  rt.before_calls({});
}

}  // namespace
}  // namespace tasuki::testing::backlog_test
