#include <stdexcept>

#include "support/support.hpp"

namespace tasuki::testing::member_pool_test {
namespace {

/// Can be neither copied nor moved.
class context {
 public:
  context(std::size_t number, std::atomic<int>& alive) : index(number), alive_(alive) { ++alive_; }
  context(const context&) = delete;
  context& operator=(const context&) = delete;
  ~context() { --alive_; }

  const std::size_t index;
  std::size_t uses = 0;

 private:
  std::atomic<int>& alive_;
};

class pools : public ::testing::Test {
 protected:
  pool<context> make(std::size_t count) {
    return {rt_, count, [this](std::size_t index) { return context(index, alive_); }};
  }

  /// Until that many jobs show as waiting for a member.
  bool waiting(std::size_t count) const {
    return eventually([&] {
      const std::string text = rt_.dump();
      std::size_t found = 0;
      for (std::size_t at = 0;
           (at = text.find("waited for a member of the pool", at + 1)) != std::string::npos;)
        ++found;
      return found == count;
    });
  }

  std::atomic<int> alive_{0};
  test_runtime rt_{{.max_streams = 16, .max_jobs_per_stream = 16}};
};

TEST_F(pools, give_a_member_in_its_place_among_the_arguments) {
  const auto contexts = make(1);
  const auto data = rt_.make_buffer<word>(4);
  const auto count = [](context& mine) { return static_cast<word>(++mine.uses); };
  rt_.with(one_of(contexts), writes(data)).launch([&](stream s, context& mine, words to) {
    add(s, to, count(mine));
  });
  rt_.with(writes(data), one_of(contexts)).submit([&](stream s, words to, auto& mine) {
    add(s, to, count(mine));
  });
  rt_.with(reads(std::vector{data}), one_of(contexts), writes(data))
      .on_host([&](const auto& /*all*/, context& mine, std::span<word> to) { to[0] += count(mine); });
  EXPECT_EQ(contents(data), (std::vector<word>{6, 3, 3, 3}));
}

TEST_F(pools, give_a_member_that_could_be_copied_to_any_reference) {
  struct plain {
    int uses;
  };
  const pool<plain> members(rt_, 1, [](std::size_t) { return plain{}; });
  const auto call = rt_.with(one_of(members));
  call.launch([](stream, plain& mine) { ++mine.uses; });
  call.launch([](stream, auto& mine) { ++mine.uses; });
  call.launch([](auto, auto&& mine) { ++mine.uses; });
  call.on_host([](const plain& mine) { EXPECT_EQ(mine.uses, 3); }).wait();
}

TEST_F(pools, keep_a_member_until_its_work_has_ended_on_the_device) {
  const auto contexts = make(1);
  const auto call = rt_.with(one_of(contexts));
  const gate running;
  const job slow = call.launch(running.body());
  EXPECT_EQ(call.try_launch(nothing).error(), errc::busy);
  const job next = call.submit(nothing);
  ASSERT_TRUE(waiting(1));
  EXPECT_FALSE(next.done());
  running.open();
  next.wait();
  EXPECT_TRUE(slow.done());
  EXPECT_TRUE(call.try_launch(nothing));
}

TEST_F(pools, have_a_member_free_as_soon_as_a_lease_has_seen_its_result) {
  const auto contexts = make(1);
  const auto data = rt_.make_buffer<word>(4);
  for (word i = 1; i != 50; ++i) {
    ASSERT_TRUE(rt_.with(one_of(contexts), writes(data)).try_launch([](stream s, context&, words to) {
      add(s, to, 1);
    }));
    ASSERT_TRUE(all_equal(data, i));
  }
}

TEST_F(pools, let_one_slow_job_delay_nobody_not_even_its_own_thread) {
  const auto contexts = make(2);
  const gate running;
  std::size_t kept = 0;
  const job slow = rt_.with(one_of(contexts)).launch([&](stream s, context& mine) {
    kept = mine.index;
    running.hold(s);
  });
  const auto check = [&](stream s, context& mine) {
    EXPECT_NE(mine.index, kept);
    busy(s, 1us);
  };
  for (int i = 0; i != 20; ++i) rt_.with(one_of(contexts)).launch(check);
  rt_.with(one_of(contexts)).submit(check).wait();
  EXPECT_FALSE(slow.done());
}

TEST_F(pools, give_no_member_to_a_job_whose_predecessor_is_still_running) {
  const auto contexts = make(1);
  const auto data = rt_.make_buffer<word>(4);
  const gate running;
  const job first = rt_.with(writes(data)).launch(running.body());
  const job by_buffer = rt_.with(one_of(contexts), reads(data)).submit(nothing);
  const job by_after = rt_.with(one_of(contexts)).after(first).submit(nothing);
  for (int i = 0; i != 20; ++i) rt_.with(one_of(contexts)).submit(nothing).wait();
  EXPECT_FALSE(by_buffer.done() || by_after.done());
}

TEST_F(pools, serve_in_turn_and_pass_over_those_that_have_ended) {
  const auto contexts = make(1);
  const gate running;
  rt_.with(one_of(contexts)).launch(running.body());
  std::vector<int> order;
  std::vector<job> jobs;
  for (int i = 0; i != 4; ++i) {
    jobs.push_back(rt_.with(one_of(contexts)).submit([&order, i](stream, context&) { order.push_back(i); }));
    ASSERT_TRUE(waiting(jobs.size()));
  }
  EXPECT_TRUE(jobs[1].cancel());
  EXPECT_EQ(code_of([&] { rt_.with(one_of(contexts)).timeout(1ms).submit(nothing).wait(); }), errc::timed_out);
  const std::string text = text_of([&] { rt_.with(one_of(contexts)).timeout(1ms).launch(nothing); });
  EXPECT_TRUE(contains(text, "a member of the pool of 1"));
  EXPECT_TRUE(contains(text, "held by job"));
  running.open();
  jobs.back().wait();
  EXPECT_EQ(order, (std::vector{0, 2, 3}));
}

TEST_F(pools, get_a_member_back_from_a_job_that_fails) {
  const auto contexts = make(1);
  const auto call = rt_.with(one_of(contexts));
  const auto throwing = [](auto&&...) { throw std::runtime_error("no"); };
  EXPECT_THROW(call.launch(throwing), std::runtime_error);
  EXPECT_EQ(code_of([&] { call.submit(throwing).wait(); }), errc::job_failed);
  EXPECT_EQ(code_of([&] { call.on_host(throwing).wait(); }), errc::job_failed);
  EXPECT_EQ(code_of([&] { call.launch(nothing).wait(); }), errc{});
}

TEST_F(pools, refuse_a_wait_for_a_member_only_if_every_one_is_stuck) {
  for (const std::size_t size : {1U, 2U}) {
    const auto contexts = make(size);
    const auto call = rt_.with(one_of(contexts));
    std::string by_launch;
    errc by_wait{};
    call.on_host([&](context&) {
          by_launch = text_of([&] { call.launch(nothing); });
          by_wait = code_of([&] { call.submit(nothing).wait(); });
        })
        .wait();
    EXPECT_EQ(bool{contains(by_launch, "every one is stuck")}, size == 1) << by_launch;
    EXPECT_EQ(by_wait, size == 1 ? errc::would_deadlock : errc{});
  }
}

TEST_F(pools, refuse_a_wait_for_a_member_whose_job_waits_for_the_callers_lease) {
  const auto contexts = make(1);
  const auto data = rt_.make_buffer<word>(4);
  auto held = data.host_write();
  const job holder = rt_.with(one_of(contexts)).on_host([&](context&) { contents(data); });
  ASSERT_TRUE(blocked_threads(rt_, 1));
  EXPECT_EQ(code_of([&] { rt_.with(one_of(contexts)).launch(nothing); }), errc::would_deadlock);
  held.release();
  holder.wait();
}

TEST_F(pools, refuse_no_lease_for_a_call_that_only_tries) {
  runtime rt({.backend = backend_kind::cpu, .max_streams = 2, .spin = 0us});
  const pool<int> members(rt, 1, [](std::size_t) { return 0; });
  const auto data = rt.make_buffer<word>(4, {.placement = placement::mapped});
  const job holder = rt.with(one_of(members)).on_host([&](int&) {
    const std::jthread trying([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) EXPECT_FALSE(rt.with(one_of(members), writes(data)).try_launch(nothing));
    });
    for (int i = 0; i != 5000; ++i) data.host_write()[0] = 1;
  });
  EXPECT_EQ(code_of([&] { holder.wait(); }), errc{});
}

TEST_F(pools, never_give_one_member_to_two_jobs) {
  constexpr std::size_t members = 3;
  constexpr word rounds = 60;
  // The jobs do not name these, so only the pool orders the work on them.
  const auto counts = rt_.make_buffer<word>(members, {.placement = placement::mapped});
  words all;
  rt_.with(writes(counts)).launch([&](stream, words on_device) { all = on_device; }).wait();
  const auto contexts = make(members);
  const auto bump = [all](stream s, context& mine) { add(s, all.subspan(mine.index, 1), 1); };
  on_threads(16, [&](std::size_t thread) {
    const auto call = rt_.with(one_of(contexts));
    for (word i = 0; i != rounds; ++i) {
      if (thread % 4 == 0) call.submit(bump);
      if (thread % 4 == 1) call.launch(bump);
      if (thread % 4 == 2) call.on_host([all](context& mine) { ++all[mine.index]; });
      if (thread % 4 == 3 && !call.try_launch(bump)) call.launch(bump).wait();
    }
  });
  rt_.shutdown();
  EXPECT_EQ(all[0] + all[1] + all[2], 16 * rounds);
}

TEST_F(pools, go_when_their_jobs_have_ended_whatever_handles_those_have) {
  const gate running;
  const job slow = rt_.with(one_of(make(3))).launch(running.body());
  rt_.with().on_host(nothing).wait();
  EXPECT_EQ(alive_, 3);
  running.open();
  slow.wait();
  EXPECT_TRUE(eventually([&] { return alive_ == 0; }));
}

TEST_F(pools, refuse_wrong_arguments) {
  EXPECT_EQ(code_of([&] { make(0); }), errc::invalid_argument);
  EXPECT_EQ(code_of([&] { make(4097); }), errc::invalid_argument);
  const auto third_throws = [&](std::size_t index) {
    return index == 2 ? throw std::range_error("no") : context(index, alive_);
  };
  EXPECT_THROW(pool<context>(rt_, 3, third_throws), std::range_error);
  EXPECT_EQ(alive_, 0);

  const auto data = rt_.make_buffer<word>(4);
  EXPECT_TRUE(
      contains(text_of([&] { rt_.with(one_of(pool<int>()), writes(data)).submit(nothing); }), "empty handle"));
  runtime other({.backend = backend_kind::cpu});
  EXPECT_TRUE(contains(text_of([&] { static_cast<void>(other.with(one_of(make(1))).try_launch(nothing)); }),
                       "another runtime"));
  EXPECT_TRUE(all_equal(data, 0));
}

}  // namespace
}  // namespace tasuki::testing::member_pool_test
