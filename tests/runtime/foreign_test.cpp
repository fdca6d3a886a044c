// Streams, events and memory that the runtime did not make. They come straight from the backend, so on a GPU
// they are plain CUDA's.

#include <stdexcept>

#include "support/spy.hpp"
#include "support/support.hpp"

namespace tasuki::testing::foreign_test {
namespace {

constexpr std::size_t length = 1024;

template <class Buffer>
concept writable = requires(Buffer each) { each.host_write(); };

class foreign : public ::testing::TestWithParam<placement> {
 protected:
  ~foreign() override {
    rt_->shutdown();
    for (const auto& [kind, memory] : allocated_) rt_.device().release(kind, memory, length * sizeof(word));
  }

  word* allocate(placement where) {
    using enum detail::memory_kind;
    const auto kind = std::array{device, device, pinned, managed}.at(static_cast<std::size_t>(where));
    return static_cast<word*>(
        allocated_.emplace_back(kind, rt_.device().allocate(kind, length * sizeof(word))).second);
  }

  [[nodiscard]] CUstream_st* handle() const { return reinterpret_cast<CUstream_st*>(id_); }
  adopt_options counting(placement where) {
    return {.name = "surface", .placement = where, .on_release = [this, one = std::make_unique<int>(1)] {
              released_ += *one;
            }};
  }

  std::atomic<int> released_{0};
  spied_runtime rt_{{.max_streams = 5, .max_jobs_per_stream = 8}};
  detail::stream_id id_ = rt_.device().create_stream(priority::normal);
  stream other_{rt_->backend(), id_};
  buffer<word> data_ = rt_->make_buffer<word>(length, {.placement = placement::mapped});
  std::vector<std::pair<detail::memory_kind, void*>> allocated_;
};

TEST_P(foreign, adopted_memory_follows_its_stream_and_is_released_once_after_its_last_use) {
  word* const memory = allocate(GetParam());
  const gate decoding;
  const gate consuming;
  const std::size_t used = rt_->stats().device.used + rt_->stats().pinned.used;
  decoding.hold(other_);
  fill(other_, {memory, length}, 5);
  {
    const buffer<word> surface = rt_->adopt(memory, length, handle(), counting(GetParam()));
    EXPECT_EQ(rt_->stats().device.used + rt_->stats().pinned.used, used);
    EXPECT_FALSE(rt_->with(reads(surface)).launch(nothing).wait_for(2ms));
    decoding.open();
    for (word& each : surface.slice(0, 10).host_write()) each += 1;
    rt_->with(overwrites(data_), reads(surface)).launch([&](stream s, words to, const_words from) {
      EXPECT_EQ(from.data(), memory);
      consuming.hold(s);
      copy(s, to, from);
    });
  }
  rt_->with().on_host(nothing).wait();
  EXPECT_EQ(released_, 0);
  consuming.open();
  EXPECT_TRUE(eventually([&] { return released_ == 1; })) << "with nobody waiting";
  EXPECT_TRUE(all_equal(data_.slice(0, 10), 6));
  EXPECT_TRUE(all_equal(data_.slice(10, length - 10), 5));
  rt_->shutdown();
  EXPECT_EQ(released_, 1);
}

TEST_P(foreign, const_memory_can_be_read) {
  word* const memory = allocate(GetParam());
  fill(other_, {memory, length}, 9);
  const buffer<const word> weights =
      rt_->adopt(static_cast<const word*>(memory), length, handle(), counting(GetParam()));
  rt_->with(overwrites(data_), reads(weights)).launch(copy);
  EXPECT_TRUE(all_equal(data_, 9));
  EXPECT_EQ(weights.slice(7, 1).host_read()[0], 9U);
  static_assert(writable<buffer<word>> && !writable<buffer<const word>>);
}

INSTANTIATE_TEST_SUITE_P(placement, foreign,
                         ::testing::Values(placement::device, placement::mapped, placement::managed),
                         placement_name);

TEST_F(foreign, a_job_follows_a_stream_or_an_event_and_its_thread_goes_on) {
  const gate slow;
  slow.hold(other_);
  detail::event_id event = rt_.device().create_event();
  rt_.device().record(event, id_);
  const job by_stream = rt_->follow_stream(handle());
  const job by_event = rt_->follow_event(reinterpret_cast<CUevent_st*>(event));
  rt_->with().launch(nothing).wait();
  const job later = rt_->with().after(by_event).launch(nothing);
  EXPECT_FALSE(by_stream.done() || later.done());
  slow.open();
  by_stream.wait();
  later.wait();
}

TEST_F(foreign, a_stream_follows_a_job_unless_that_failed) {
  const gate slow;
  const job earlier = rt_->with().submit(slow.body());
  rt_->make_stream_wait(handle(), earlier);
  const job behind = rt_->follow_stream(handle());
  EXPECT_FALSE(behind.wait_for(2ms));
  slow.open();
  behind.wait();

  const auto held = data_.host_write();
  const job cancelled = rt_->with(reads(data_)).submit(nothing);
  EXPECT_EQ(code_of([&] { rt_->make_stream_wait(handle(), cancelled); }), errc::would_deadlock);
  cancelled.cancel();
  EXPECT_EQ(code_of([&] { rt_->make_stream_wait(handle(), cancelled); }), errc::dependency_failed);
}

TEST_F(foreign, a_lent_buffer_is_ordered_before_and_after_the_scope) {
  const auto data = rt_->make_buffer<word>(length);
  const gate before;
  const gate inside;
  assign(data, 1);
  rt_->with(writes(data)).launch([&](stream s, words to) {
    before.hold(s);
    mix(s, to, {}, 1);
  });
  const job lent = rt_->with(writes(data)).launch_on(handle(), [&](stream s, words to) {
    EXPECT_EQ(detail::internals::of(s), id_);
    mix(other_, to, {}, 2);
    inside.hold(other_);
    mix(other_, to, {}, 3);
  });
  const job later = rt_->with(writes(data)).launch([](stream s, words to) { mix(s, to, {}, 4); });
  EXPECT_FALSE(rt_->follow_stream(handle()).wait_for(2ms));
  before.open();
  ASSERT_TRUE(inside.reached());
  EXPECT_FALSE(later.wait_for(2ms) || lent.done());
  inside.open();
  EXPECT_TRUE(all_equal(data, ((((((1 * 3) + 1) * 3) + 2) * 3) + 3) * 3 + 4));
}

TEST_F(foreign, a_scope_that_throws_or_cannot_be_rejoined_still_keeps_its_buffers) {
  const gate inside;
  const auto throw_late = [&](stream s, words) {
    inside.hold(s);
    throw std::range_error("late");
  };
  EXPECT_THROW(rt_->with(writes(data_)).launch_on(handle(), throw_late), std::range_error);
  EXPECT_EQ(code_of([&] { return rt_->with(overwrites(data_)).timeout(2ms).lease(); }), errc::timed_out);
  inside.open();
  rt_->with(overwrites(data_)).launch_on(handle(), [&](stream s, words to) {
    busy(s, 2ms);
    fill(s, to, 3);
    rt_.fail_next(operation::record);
  });
  EXPECT_EQ(rt_.calls(operation::drain), 1U);
  EXPECT_TRUE(all_equal(data_, 3));
}

TEST_F(foreign, the_null_stream_works_on_either_backend) {
  rt_->with(overwrites(data_)).launch_on(nullptr, [](stream s, words to) { fill(s, to, 8); });
  EXPECT_TRUE(all_equal(data_, 8));
}

TEST_F(foreign, a_refused_adoption_leaves_the_memory_with_the_caller) {
  word* const memory = allocate(placement::device);
  const auto code = [&](word* at, std::size_t count, placement where) {
    return code_of([&] { return rt_->adopt(at, count, handle(), counting(where)); });
  };
  EXPECT_EQ(code(nullptr, 1, placement::device), errc::invalid_argument);
  EXPECT_EQ(code(memory, SIZE_MAX, placement::device), errc::invalid_argument);
  EXPECT_EQ(code(memory, length, placement::mirrored), errc::invalid_argument);
  EXPECT_EQ(code_of([&] { rt_->follow_event(nullptr); }), errc::invalid_argument);
  rt_.fail_next(operation::run);
  EXPECT_EQ(code(memory, length, placement::device), errc::job_failed);
  EXPECT_TRUE(rt_->adopt(memory, 0, handle()).host_read().empty());
  rt_->shutdown();
  EXPECT_EQ(code(memory, length, placement::device), errc::shut_down);
  EXPECT_EQ(released_, 0);
}

TEST_F(foreign, memory_is_not_adopted_twice_by_any_runtime_but_its_neighbours_are) {
  word* const memory = allocate(placement::device);
  test_runtime second({.max_streams = 5});
  const auto middle = rt_->adopt(memory + 100, 100, nullptr, {.name = "middle"});
  for (const auto& [first, count] : {std::pair(100, 100U), {0, 101U}, {199, 10U}, {150, 1U}, {0, 1000U}}) {
    for (runtime* each : {&*rt_, static_cast<runtime*>(&second)}) {
      const auto refusal = error_from([&] { return each->adopt(memory + first, count, nullptr); });
      EXPECT_TRUE(refusal && refusal->code() == errc::invalid_argument &&
                  contains(refusal->what(), "\"middle\""));
    }
  }
  EXPECT_TRUE(rt_->adopt(memory, 100, nullptr));
  EXPECT_TRUE(rt_->adopt(memory + 200, 100, nullptr));
  EXPECT_TRUE(rt_->adopt(memory + 150, 0, nullptr));
}

TEST_F(foreign, dropped_memory_is_adopted_again_only_after_its_last_use) {
  word* const memory = allocate(placement::device);
  const auto adopt = [&] { return rt_->adopt(memory, length, nullptr); };
  for (int i = 0; i != 50; ++i) rt_->with(writes(adopt())).launch(nothing).wait();
  const gate running;
  const job last = rt_->with(writes(adopt())).launch(running.body());
  EXPECT_EQ(code_of(adopt), errc::invalid_argument);
  running.open();
  last.wait();
  EXPECT_EQ(code_of(adopt), errc{});
}

TEST_F(foreign, dropped_memory_is_not_adopted_under_a_lease_that_was_still_queued) {
  word* const memory = allocate(placement::mapped);
  const auto adopt = [&] { return rt_->adopt(memory, length, nullptr, {.placement = placement::mapped}); };
  std::optional<host_lease<word>> kept;
  const gate running;
  const job granted = rt_->with(writes(adopt()))
                          .after(rt_->with().launch(running.body()))
                          .lease_then([&](host_lease<word> given) { kept.emplace(std::move(given)); });
  const std::jthread opener([&] { running.open(); });
  EXPECT_EQ(code_of(adopt), errc::invalid_argument);
  granted.wait();
}

TEST_F(foreign, threads_adopt_disjoint_parts_of_dropped_memory_at_once) {
  word* const memory = allocate(placement::device);
  for (int round = 0; round != 100; ++round) {
    const job last = rt_->with(writes(rt_->adopt(memory, 200, nullptr))).launch(nothing);
    on_threads(2, [&](std::size_t half) {
      EXPECT_EQ(code_of([&] { return rt_->adopt(memory + (100 * half), 100, nullptr); }), errc{});
    });
  }
}

TEST(foreign_work, that_is_slow_leaves_streams_for_other_jobs) {
  spied_runtime rt({.max_streams = 10});
  const gate slow;
  detail::stream_id decoder = rt.device().create_stream(priority::normal);
  slow.hold({rt->backend(), decoder});
  std::vector<job> frames(30);
  for (job& each : frames) each = rt->follow_stream(reinterpret_cast<CUstream_st*>(decoder));
  rt->with().submit(nothing).wait();
  EXPECT_TRUE(std::ranges::none_of(frames, &job::done));
}

TEST(adopted_memory, is_not_released_while_work_on_a_lost_device_still_runs) {
  std::atomic<bool> released{false};
  test_runtime rt({.max_streams = 4, .check = true});
  const gate running;
  const auto on_release = [&] { released = true; };
  const job user = rt.with(writes(rt.adopt(&new_gate_words()->open, 1, nullptr,
                                           {.placement = placement::mapped, .on_release = on_release})))
                       .launch(running.body());
  ASSERT_TRUE(running.reached());
  check::lose_device(rt);
  EXPECT_EQ(code_of([&] { user.wait(); }), errc::device_lost);
  EXPECT_FALSE(rt.shutdown_for(20ms));
  EXPECT_FALSE(released);
  running.open();
  rt.shutdown();
  EXPECT_TRUE(released);
}

TEST(adopted_memory, is_released_after_a_fault_and_after_its_runtime) {
  TASUKI_EXPECT_IN_CHILD(([] {
    std::atomic<int> released{0};
    buffer<word> outliving;
    {
      test_runtime rt({.max_streams = 4});
      const auto adopt = [&] {
        return rt.adopt(&new_gate_words()->open, 1, nullptr,
                        {.placement = placement::mapped, .on_release = [&] { ++released; }});
      };
      outliving = adopt();
      const gate before_fault;
      const job faulting = rt.with(writes(adopt())).launch([&](stream s, words) {
        before_fault.hold(s);
        fault(s);
      });
      rt.with(reads(adopt())).after(faulting).when_ready().submit(nothing);
      before_fault.open();
      EXPECT_TRUE(eventually([&] { return released == 2; }));
    }
    outliving = {};
    EXPECT_EQ(released, 3);
  }));
}

}  // namespace
}  // namespace tasuki::testing::foreign_test
