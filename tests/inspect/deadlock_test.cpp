// Cycles of leases and jobs are refused, and waits that only look like them are not.

#include <pthread.h>

#include <algorithm>
#include <future>
#include <latch>

#include "support/support.hpp"

namespace tasuki::testing::deadlock_test {
namespace {

constexpr options small{.max_streams = 4, .max_jobs_per_stream = 8};

std::string at_line(int line) { return "deadlock_test.cpp:" + std::to_string(line); }

TEST(deadlock, a_thread_is_refused_what_its_own_write_lease_blocks) {
  test_runtime rt(small);
  const auto data = rt.make_buffer<word>(8);
  const auto held = data.host_write();
  EXPECT_EQ(code_of([&] { return data.host_read(); }), errc::would_deadlock);
  EXPECT_EQ(code_of([&] { return data.host_write(); }), errc::would_deadlock);
  EXPECT_EQ(code_of([&] { return data.slice(2, 2).host_overwrite(); }), errc::would_deadlock);
  EXPECT_EQ(code_of([&] { rt.with(reads(data)).launch(nothing); }), errc::would_deadlock);
  EXPECT_EQ(rt.with(reads(data)).try_lease().error(), errc::busy) << "a try_ verb does not wait";
  EXPECT_EQ(rt.stats().deadlocks_refused, 4);
}

TEST(deadlock, a_lease_that_was_moved_to_another_thread_gets_a_hint) {
  test_runtime rt(small);
  const auto data = rt.make_buffer<word>(8);
  const gate using_it;
  const std::jthread other([&, moved = data.host_write()] { using_it.hold_this_thread(); });
  EXPECT_TRUE(contains(text_of([&] { return data.host_read(); }), "detach()"));
  using_it.open();
}

TEST(deadlock, a_second_read_is_refused_only_once_a_writer_has_come_between) {
  test_runtime rt(small);
  const auto data = rt.make_buffer<word>(8);
  const auto held = data.host_read();
  EXPECT_EQ(code_of([&] { return data.host_read(); }), errc{});
  EXPECT_EQ(code_of([&] { return data.host_write(); }), errc::would_deadlock);
  EXPECT_EQ(code_of([&] { return data.host_read(); }), errc{}) << "the refused writer kept its place";

  const job writer = rt.with(writes(data)).droppable().name("between").submit(nothing);
  EXPECT_TRUE(contains(text_of([&] { return data.host_read(); }), "\"between\""));
  ASSERT_TRUE(writer.cancel());
  EXPECT_EQ(code_of([&] { return data.host_read(); }), errc{});
}

TEST(deadlock, a_wait_for_a_job_behind_ones_own_lease_is_refused_and_the_job_goes_on) {
  test_runtime rt(small);
  const token guard = rt.make_token();
  auto held = rt.with(writes(guard)).lease();
  const std::array jobs{rt.with(reads(guard)).submit(nothing), rt.with(reads(guard)).on_host(nothing)};
  for (const job& each : jobs) {
    EXPECT_EQ(code_of([&] { each.wait(); }), errc::would_deadlock);
    EXPECT_EQ(code_of([&] { rt.with().after(each).launch(nothing); }), errc::would_deadlock);
    EXPECT_EQ(each.status(), errc::pending);
  }
  held.release();
  for (const job& each : jobs) EXPECT_NO_THROW(each.wait());
}

TEST(deadlock, the_message_walks_the_cycle_through_jobs_and_after) {
  test_runtime rt(small);
  const auto frame = rt.make_buffer<word>(8, {.name = "frame"});
  const auto mask = rt.make_buffer<word>(8, {.name = "mask"});
  const auto boxes = rt.make_buffer<word>(8, {.name = "boxes"});
  std::jthread([&] {
    pthread_setname_np(pthread_self(), "camera");
    const int first = __LINE__ + 1;
    const auto held = frame.host_write();
    rt.with(reads(frame), writes(mask)).name("segment").submit(nothing);
    const job count = rt.with(reads(mask)).name("count").on_host(nothing);
    rt.with(writes(boxes)).after(count).name("draw").submit(nothing);
    std::string rest = text_of([&] { return boxes.host_read(); });

    for (const std::string& step : std::vector<std::string>{
             "would deadlock", "\"camera\"", at_line(first + 4), "\"boxes\"", "\"draw\"", at_line(first + 3),
             "\"count\"", at_line(first + 2), "\"mask\"", "\"segment\"", at_line(first + 1), "\"frame\"",
             "write lease", at_line(first), "\"camera\""}) {
      ASSERT_TRUE(contains(rest, step));
      rest.erase(0, rest.find(step) + step.size());
    }
  });
}

TEST(deadlock, a_cycle_of_any_length_is_found_and_its_message_is_bounded) {
  test_runtime rt(small);
  const token guard = rt.make_token("start");
  auto held = rt.with(writes(guard)).lease();
  job last = rt.with(writes(guard)).submit(nothing);
  for (int i = 0; i != 3000; ++i) last = rt.with().after(last).submit(nothing);
  const std::string text = text_of([&] { last.wait(); });
  EXPECT_TRUE(contains(text, "would deadlock"));
  EXPECT_TRUE(contains(text, "\"start\""));
  EXPECT_LT(text.size(), 20'000);
  held.release();
  EXPECT_NO_THROW(last.wait());
}

TEST(deadlock, a_refused_call_leaves_no_trace) {
  test_runtime rt(small);
  const auto mine = rt.make_buffer<word>(8);
  const auto other = rt.make_buffer<word>(8);
  assign(other, 7);
  auto held = mine.host_write();
  bool ran = false;
  const auto both = rt.with(overwrites(other), writes(mine));
  EXPECT_EQ(code_of([&] { both.launch([&](stream, words, words) { ran = true; }); }), errc::would_deadlock);
  EXPECT_EQ(code_of([&] { return both.lease(); }), errc::would_deadlock);

  EXPECT_FALSE(ran);
  EXPECT_TRUE(rt.with(writes(other)).try_lease());
  EXPECT_TRUE(all_equal(other, 7));
  held.release();
  EXPECT_TRUE(all_equal(mine, 0));
  EXPECT_EQ(rt.stats().jobs_failed, 0);
  EXPECT_EQ(rt.stats().threads_blocked, 0);
}

/// Each thread takes one buffer and then, all at once, asks for the next. Gives the number refused.
std::size_t close_ring(const std::vector<buffer<word>>& ring) {
  std::latch all_hold(std::ssize(ring));
  std::vector<errc> codes(ring.size());
  on_threads(ring.size(), [&](std::size_t i) {
    const auto held = ring[i].host_write();
    all_hold.arrive_and_wait();
    codes[i] = code_of([&] { return ring[(i + 1) % ring.size()].host_write(); });
  });
  const auto refused = std::ranges::count(codes, errc::would_deadlock);
  EXPECT_EQ(refused + std::ranges::count(codes, errc{}), std::ssize(ring));
  return static_cast<std::size_t>(refused);
}

TEST(deadlock, exactly_one_thread_of_a_ring_is_refused) {
  for (const auto spin : {0us, 100us}) {
    test_runtime rt({.max_streams = 4, .max_jobs_per_stream = 8, .spin = spin});
    for (const std::size_t threads : {2U, 3U, 8U, 40U}) {
      std::vector<buffer<word>> ring(threads);
      std::ranges::generate(ring, [&] { return rt.make_buffer<word>(8); });
      for (std::size_t round = 0; round != 80 / threads; ++round) ASSERT_EQ(close_ring(ring), 1) << threads;
    }
  }
}

TEST(deadlock, a_ring_may_cross_runtimes) {
  test_runtime one(small);
  test_runtime two(small);
  EXPECT_EQ(close_ring({one.make_buffer<word>(8), two.make_buffer<word>(8)}), 1);
}

TEST(deadlock, two_readers_that_both_want_to_write_are_both_refused) {
  test_runtime rt(small);
  const auto data = rt.make_buffer<word>(8);
  std::latch both_read(2);
  on_threads(2, [&](std::size_t) {
    const auto held = data.host_read();
    both_read.arrive_and_wait();
    EXPECT_EQ(code_of([&] { return data.host_write(); }), errc::would_deadlock);
  });
}

TEST(deadlock, a_threads_own_time_limit_does_not_excuse_a_wait_that_cannot_succeed) {
  test_runtime rt(small);
  const auto data = rt.make_buffer<word>(8);
  const auto held = data.host_write();
  const job behind = rt.with(reads(data)).submit(nothing);
  EXPECT_EQ(code_of([&] { return rt.with(reads(data)).timeout(1h).lease(); }), errc::would_deadlock);
  EXPECT_EQ(code_of([&] { return behind.wait_for(1h); }), errc::would_deadlock);
}

TEST(no_deadlock, a_queued_job_with_a_time_limit_can_end) {
  test_runtime rt(small);
  const auto data = rt.make_buffer<word>(8);
  const auto held = data.host_read();
  const job writer = rt.with(writes(data)).droppable().timeout(20ms).submit(nothing);
  EXPECT_EQ(code_of([&] { return data.host_read(); }), errc{});
  EXPECT_EQ(code_of([&] { writer.wait(); }), errc::timed_out);
  EXPECT_EQ(code_of([&] { rt.with(writes(data)).timeout(20ms).on_host(nothing).wait(); }), errc::timed_out);
}

TEST(deadlock, a_job_that_will_expire_hides_nothing_behind_it) {
  test_runtime rt(small);
  const auto data = rt.make_buffer<word>(8);
  const auto held = data.host_write();
  rt.with(writes(data)).timeout(1h).submit(nothing);
  EXPECT_EQ(code_of([&] { return data.host_read(); }), errc::would_deadlock);
}

TEST(no_deadlock, another_threads_timed_wait_can_end) {
  test_runtime rt(small);
  const auto mine = rt.make_buffer<word>(8);
  const auto theirs = rt.make_buffer<word>(8);
  const auto held = mine.host_write();
  std::atomic<bool> holds{false};
  std::atomic<bool> gave_up{false};
  const std::jthread other([&] {
    const auto also_held = theirs.host_write();
    holds = true;
    EXPECT_NE(code_of([&] { return rt.with(reads(mine)).timeout(100ms).lease(); }), errc{});
    gave_up = true;
  });
  ASSERT_TRUE(eventually([&] { return gave_up || (holds && rt.stats().threads_blocked == 1); }));
  EXPECT_EQ(code_of([&] { return theirs.host_read(); }), errc{});
}

TEST(no_deadlock, a_detached_lease_can_be_ended_by_any_thread) {
  test_runtime rt(small);
  const auto data = rt.make_buffer<word>(8);
  const auto unrelated = rt.make_buffer<word>(8).host_write();  // so that this thread's waits are examined
  const std::jthread filler([&rt, lease = data.host_write().detach()]() mutable {
    EXPECT_TRUE(blocked_threads(rt, 1));
    std::ranges::fill(lease, 5);
    lease.release();
  });
  EXPECT_TRUE(all_equal(data, 5));
}

TEST(no_deadlock, detached_leases_pass_round_a_ring_of_threads) {
  constexpr std::size_t threads = 3;
  constexpr word rounds = 50;
  test_runtime rt({.max_streams = 4, .max_jobs_per_stream = 8, .spin = 0us});
  std::vector<buffer<word>> data(threads);
  std::ranges::generate(data, [&] { return rt.make_buffer<word>(8); });
  std::vector<std::promise<host_lease<word>>> mail(threads * rounds);
  on_threads(threads, [&](std::size_t self) {
    const auto unrelated = rt.make_buffer<word>(8).host_write();
    for (std::size_t round = 0; round != rounds; ++round) {
      mail[(round * threads) + ((self + 1) % threads)].set_value(data[self].host_write().detach());
      ++mail[(round * threads) + self].get_future().get()[0];
    }
  });
  for (const auto& each : data) EXPECT_EQ(contents(each)[0], rounds);
}

TEST(deadlock, detaching_one_lease_of_a_call_leaves_the_other_with_its_thread) {
  test_runtime rt(small);
  const auto sent = rt.make_buffer<word>(8);
  const auto kept = rt.make_buffer<word>(8);
  auto [first, second] = rt.with(writes(sent), writes(kept)).lease();
  first.detach();
  EXPECT_EQ(code_of([&] { return rt.with(reads(sent)).timeout(5ms).lease(); }), errc::timed_out);
  EXPECT_EQ(code_of([&] { return rt.with(reads(kept)).timeout(1h).lease(); }), errc::would_deadlock);
}

TEST(no_deadlock, a_chain_of_holders_that_ends_on_the_device_can_go_on) {
  constexpr std::size_t threads = 6;
  test_runtime rt(small);
  std::vector<buffer<word>> chain(threads + 1);
  std::ranges::generate(chain, [&] { return rt.make_buffer<word>(8); });
  const gate kernel;
  rt.with(writes(chain.back())).launch(kernel.body());
  const std::jthread opener([&] {
    EXPECT_TRUE(blocked_threads(rt, threads));
    kernel.open();
  });
  std::latch all_hold(threads);
  on_threads(threads, [&](std::size_t i) {
    const auto held = chain[i].host_write();
    all_hold.arrive_and_wait();
    EXPECT_EQ(code_of([&] { return chain[i + 1].host_write(); }), errc{});
  });
}

}  // namespace
}  // namespace tasuki::testing::deadlock_test
