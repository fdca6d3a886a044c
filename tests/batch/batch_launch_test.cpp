// Batched jobs that go by `launch`, and batches that signal their own end.

#include "sched/task.hpp"
#include "support/batches.hpp"
#include "support/spy.hpp"

namespace tasuki::testing::batch_launch_test {
namespace {

/// Whether the launch that holds this buffer waits for its turn in the kind's function.
bool waits_in_line(const buffer<word>& held) {
  return eventually([&] {
    const auto claims = detail::internals::of(held).target()->order.list();
    return !claims.empty() && detail::owner_of(*claims.front().held).last_wait() == detail::wait_reason::batch;
  });
}

/// A kind with as many threads held in its function as it lets in. Their salts are 0, 1 and 2.
class busy_kind {
 public:
  explicit busy_kind(const batch_options& settings, const std::function<void(batch<mix_job>)>& later = nothing)
      : mixing(rt, settings, [this, later](stream, batch<mix_job> jobs) {
          jobs[0].salt < gates_.size() ? gates_.at(jobs[0].salt).hold_this_thread() : later(jobs);
        }) {
    for (word salt = 0; salt != gates_.size(); ++salt) {
      held_.emplace_back([this, salt] { mixing.on(rt.make_buffer<word>(1)).launch(mixing.kind(salt)); });
      EXPECT_TRUE(gates_.at(salt).reached());
    }
  }
  busy_kind(const busy_kind&) = delete;
  busy_kind& operator=(const busy_kind&) = delete;
  ~busy_kind() {
    for (const gate& each : gates_) each.open();
    held_.clear();
  }

  /// Launches salts from 10 up on a thread each, lets one turn end once all wait, and gives their errors.
  std::vector<errc> launch_together(const std::vector<buffer<word>>& data) {
    std::vector<errc> codes(data.size());
    const std::jthread opener([&] {
      for (const auto& each : data) EXPECT_TRUE(waits_in_line(each));
      gates_[0].open();
    });
    on_threads(data.size(), [&](std::size_t i) {
      codes[i] = code_of([&] { mixing.on(data[i]).launch(mixing.kind(static_cast<word>(10 + i))); });
    });
    return codes;
  }

  test_runtime rt{{.max_streams = 16, .spin = 0us}};
  const mixer mixing;

 private:
  std::array<gate, 3> gates_;
  std::vector<std::jthread> held_;
};

TEST(launched_batch, goes_alone_on_its_thread_with_no_delay) {
  test_runtime rt({.max_streams = 4});
  const mixer mixing(rt, exactly(5), [caller = std::this_thread::get_id()](stream, batch<mix_job>) {
    EXPECT_EQ(std::this_thread::get_id(), caller);
  });
  const auto data = rt.make_buffer<word>(8);
  for (const word salt : {1U, 2U}) mixing.on(data).launch(mixing.kind(salt));
  EXPECT_EQ(mixing.batches(), (salt_lists{{1}, {2}}));
  EXPECT_TRUE(all_equal(data, 5));
  EXPECT_EQ(rt.stats().jobs_succeeded, 2U) << "a job whose result was seen must count as ended";
}

TEST(launched_batch, takes_all_who_came_while_the_driver_was_busy) {
  busy_kind busy({});
  const auto data = make_buffers(busy.rt, 5);
  EXPECT_EQ(busy.launch_together(data), std::vector<errc>(5));
  EXPECT_EQ(busy.mixing.batches().back(), (std::vector<word>{10, 11, 12, 13, 14}));
  for (word i = 0; i != 5; ++i) EXPECT_TRUE(all_equal(data[i], 10 + i));
}

TEST(launched_batch, keeps_to_the_largest_size) {
  busy_kind busy({.max_size = 2});
  EXPECT_EQ(busy.launch_together(make_buffers(busy.rt, 5)), std::vector<errc>(5));
  std::vector<std::size_t> sizes;
  for (const auto& each : busy.mixing.batches()) sizes.push_back(each.size());
  EXPECT_EQ(sizes, (std::vector<std::size_t>{1, 1, 1, 2, 2, 1}));
}

TEST(launched_batch, throws_a_failure_to_the_threads_that_it_concerns) {
  busy_kind busy({}, [](batch<mix_job> jobs) {
    for (std::size_t i = 0; i != jobs.size(); ++i) {
      if (jobs[i].salt == 11) jobs.fail(i, error(errc::cancelled, "not this one"));
    }
  });
  const auto data = make_buffers(busy.rt, 3);
  EXPECT_EQ(busy.launch_together(data), (std::vector{errc{}, errc::cancelled, errc{}}));
  EXPECT_EQ(code_of([&] { contents(data[1]); }), errc::dependency_failed);
  EXPECT_TRUE(all_equal(data[2], 12));

  busy_kind throwing({}, [](batch<mix_job>) { throw error(errc::busy, "none of them"); });
  EXPECT_EQ(throwing.launch_together(make_buffers(throwing.rt, 3)), std::vector(3, errc::busy));
}

TEST(launched_batch, waits_for_no_turn_if_it_cannot_share_one_or_is_late) {
  busy_kind busy({});
  const auto data = make_buffers(busy.rt, 4, 8, placement::mapped);
  EXPECT_TRUE(busy.mixing.on(data[0]).try_launch(busy.mixing.kind(10U)));
  busy.mixing.on(data[1]).priority(priority::urgent).launch(busy.mixing.kind(11U));

  std::jthread([&] { busy.mixing.on(data[3]).timeout(1ms).launch(busy.mixing.kind(13U)); }).join();

  const gate running;
  std::jthread([&] { busy.rt.with(writes(data[2])).launch(running.body()); }).join();
  std::jthread([&] { busy.mixing.on(data[2]).launch(busy.mixing.kind(12U)); }).join();
  EXPECT_EQ(busy.rt.with(reads(data[2])).try_lease().error(), errc::busy);
  running.open();
  for (word i = 0; i != 4; ++i) EXPECT_TRUE(all_equal(data[i], 10 + i));
}

TEST(launched_batch, that_is_late_takes_the_others_who_wait) {
  busy_kind busy({});
  const auto data = make_buffers(busy.rt, 2, 8, placement::mapped);
  const std::jthread patient([&] { busy.mixing.on(data[0]).launch(busy.mixing.kind(10U)); });
  EXPECT_TRUE(waits_in_line(data[0]));
  std::jthread([&] { busy.mixing.on(data[1]).timeout(1ms).launch(busy.mixing.kind(11U)); }).join();
  EXPECT_EQ(busy.mixing.batches().back(), (std::vector<word>{10, 11}));
}

TEST(launched_batch, marks_nothing_when_it_is_refused) {
  test_runtime rt({.max_streams = 4});
  const mixer mixing(rt);
  const auto data = rt.make_buffer<word>(8);
  {
    const auto held = data.host_read().detach();
    EXPECT_EQ(code_of([&] { mixing.on(data).timeout(1ms).launch(mixing.kind(1U)); }), errc::timed_out);
    EXPECT_EQ(mixing.on(data).try_launch(mixing.kind(1U)).error(), errc::busy);
  }
  EXPECT_EQ(code_of([&] { mixing.on(data).launch(batch_kind<mix_job>()(1U)); }), errc::invalid_argument);
  EXPECT_TRUE(all_equal(data, 0));
}

TEST(queued_batch, of_a_crowd_leaves_while_another_is_being_launched) {
  test_runtime rt({.max_streams = 10});
  const gate launching;
  const mixer mixing(rt, {}, [&](stream, batch<mix_job> jobs) {
    if (jobs[0].salt == 0) launching.hold_this_thread();
  });
  const auto data = make_buffers(rt, 33, 8, placement::mapped);
  mixing.submit(data[0], 0);
  ASSERT_TRUE(launching.reached());
  for (word i = 1; i != 33; ++i) mixing.submit(data[i], i);
  EXPECT_TRUE(all_equal(data[32], 32));
  EXPECT_EQ(mixing.batches().back().size(), 32U);
}

TEST(queued_batch, of_a_crowd_can_be_in_launch_on_eight_dispatchers) {
  constexpr std::size_t crowd = 32;
  test_runtime rt({.max_streams = 10, .dispatchers = 8});
  const auto data = make_buffers(rt, 1 + (7 * crowd), 8, placement::mapped);
  const gate launching;
  const mixer mixing(rt, {}, [&](stream, batch<mix_job>) { launching.hold_this_thread(); });
  for (std::size_t i = 0; i != data.size(); ++i) {
    mixing.submit(data[i], 1);
    if (i % crowd != 0) continue;
    EXPECT_TRUE(eventually([&] { return mixing.batches().size() == 1 + (i / crowd); }));
  }
  launching.open();
  for (const auto& each : data) EXPECT_TRUE(all_equal(each, 1));
}

TEST(signalling_batch, is_seen_to_end_with_no_query) {
  spied_runtime rt({.max_streams = 4});
  preload_kernels(*rt);
  const auto kind = make_storing_kind(*rt);
  const auto data = rt->make_buffer<word>(300, {.placement = placement::mapped});
  std::atomic<int> own_queries{0};
  rt.before_calls([&, caller = std::this_thread::get_id()](operation call) {
    if (call == operation::query && std::this_thread::get_id() == caller) ++own_queries;
  });
  for (word value = 1; value != 20; ++value) {
    rt->with(overwrites(data)).launch(kind(value, static_cast<gate_words*>(nullptr)));
    EXPECT_TRUE(all_equal(data, value));
  }
  rt.before_calls({});
  EXPECT_EQ(own_queries.load(), 0);
}

class signalling : public ::testing::TestWithParam<placement> {};

TEST_P(signalling, batch_ends_only_with_its_last_job_and_copy) {
  test_runtime rt({.max_streams = 4});
  const auto kind = make_storing_kind(rt, exactly(2));
  const auto data = make_buffers(rt, 2, 300, GetParam());
  for (word value = 1; value != 4; ++value) {
    const gate slow;
    const job quick = rt.with(overwrites(data[0])).submit(kind(value, static_cast<gate_words*>(nullptr)));
    const job held = rt.with(overwrites(data[1])).submit(kind(value, slow.flags()));
    ASSERT_TRUE(slow.reached());
    EXPECT_FALSE(held.wait_for(2ms));
    EXPECT_EQ(rt.with(reads(data[1])).try_lease().error(), errc::busy);
    slow.open();
    for (const auto& each : data) EXPECT_TRUE(all_equal(each, value));
  }
}

INSTANTIATE_TEST_SUITE_P(placement, signalling, ::testing::Values(placement::mapped, placement::mirrored),
                         placement_name);

TEST(signalling_batch, that_faults_wakes_its_waiter) {
  TASUKI_EXPECT_IN_CHILD([] {
    test_runtime rt({.max_streams = 4, .spin = 1h});
    const auto data = rt.make_buffer<word>(8, {.placement = placement::mapped});
    const auto kind = make_storing_kind(rt);
    const auto run = [&] {
      rt.with(overwrites(data)).launch(kind(faulting_value, static_cast<gate_words*>(nullptr)));
      contents(data);
    };
    EXPECT_EQ(code_of(run), errc::device_lost);
  });
}

}  // namespace
}  // namespace tasuki::testing::batch_launch_test
