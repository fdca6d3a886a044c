// `lease_on`. The stream comes straight from the backend, so on a GPU it is plain CUDA's.

#include <stdexcept>

#include "support/spy.hpp"
#include "support/support.hpp"

namespace tasuki::testing::device_lease_test {
namespace {

constexpr std::size_t mib_of_words = (std::size_t{1} << 20U) / sizeof(word);

template <class T>
device_span<T> span_of(const device_lease<T>& held) {
  return {held.data(), held.size()};
}

class lease_on : public ::testing::TestWithParam<placement> {
 protected:
  [[nodiscard]] CUstream_st* handle() const { return reinterpret_cast<CUstream_st*>(id_); }

  /// Four of these fill the device.
  buffer<word> make_model() {
    return rt_->make_buffer<word>(4 * mib_of_words, {.placement = placement::evictable});
  }

  spied_runtime rt_{{.max_device_bytes = std::size_t{16} << 20U}};
  detail::stream_id id_ = rt_.device().create_stream(priority::normal);
  stream other_{rt_->backend(), id_};
};

TEST_P(lease_on, follows_earlier_work_and_is_followed_by_later_work_without_waiting_for_either) {
  const auto in = rt_->make_buffer<word>(64, {.placement = GetParam()});
  const auto out = rt_->make_buffer<word>(64, {.placement = GetParam()});
  const gate before;
  const gate during;
  assign(in, 3);
  rt_->with(writes(in)).launch([&](stream s, words values) {
    before.hold(s);
    add(s, values, 1);
  });
  {
    const auto [from, to] = rt_->with(reads(in), overwrites(out)).lease_on(handle());
    during.hold(other_);
    copy(other_, span_of(to), span_of(from));
    EXPECT_FALSE(rt_->with(reads(out)).try_launch(nothing));
  }
  const job later = rt_->with(overwrites(in)).launch([](stream s, words values) { fill(s, values, 9); });
  EXPECT_FALSE(later.wait_for(2ms));
  EXPECT_EQ(during.flags()->entered, 0U);
  before.open();
  ASSERT_TRUE(during.reached());
  EXPECT_FALSE(later.wait_for(2ms));
  during.open();
  EXPECT_TRUE(all_equal(out, 4));
  EXPECT_TRUE(all_equal(in, 9));
}

INSTANTIATE_TEST_SUITE_P(placement, lease_on, all_placements(), placement_name);

TEST_F(lease_on, allows_other_calls_and_refuses_one_that_conflicts) {
  const auto data = rt_->make_buffer<word>(8, {.name = "rows"});
  auto held = rt_->with(writes(data.slice(0, 4))).lease_on(handle());
  assign(data.slice(4, 4), 1);
  const auto refusal = error_from([&] { static_cast<void>(rt_->with(reads(data)).lease_on(handle())); });
  ASSERT_TRUE(refusal);
  EXPECT_EQ(refusal->code(), errc::would_deadlock);
  EXPECT_TRUE(contains(refusal->what(), "a write lease_on"));
  EXPECT_EQ(code_of([&] { contents(data); }), errc::would_deadlock);
  fill(other_, span_of(held), 1);
  on_threads(1, [travelling = std::make_shared<device_lease<word>>(std::move(held).detach())](std::size_t) {
    travelling->release();
  });
  EXPECT_TRUE(all_equal(data, 1));
}

TEST_F(lease_on, an_exception_marks_what_it_writes_until_an_overwrite) {
  const auto in = rt_->make_buffer<word>(1);
  const auto out = rt_->make_buffer<word>(1);
  try {
    const auto both = rt_->with(reads(in), writes(out)).lease_on(handle());
    throw std::runtime_error("half done");
  } catch (const std::runtime_error&) {
    EXPECT_TRUE(all_equal(in, 0));
  }
  EXPECT_EQ(code_of([&] { static_cast<void>(rt_->with(reads(out)).lease_on(handle())); }),
            errc::dependency_failed);
  {
    const auto again = rt_->with(overwrites(out)).lease_on(handle());
    fill(other_, span_of(again), 5);
  }
  EXPECT_TRUE(all_equal(out, 5));
}

TEST_F(lease_on, keeps_a_dropped_buffer_until_the_work_has_ended) {
  const gate during;
  {
    const auto held = rt_->with(overwrites(rt_->make_buffer<word>(1))).lease_on(handle());
    during.hold(other_);
  }
  ASSERT_TRUE(during.reached());
  rt_->trim();
  EXPECT_EQ(rt_->stats().buffers, 1U);
  during.open();
  EXPECT_TRUE(eventually([&] { return rt_->stats().buffers == 0; }));
}

TEST_F(lease_on, a_failing_driver_call_loses_no_data_unseen) {
  const auto data = rt_->make_buffer<word>(8);
  const auto add_one = [&](operation at_its_end) {
    const auto held = rt_->with(writes(data)).lease_on(handle());
    add(other_, span_of(held), 1);
    rt_.fail_next(at_its_end);
  };
  assign(data, 1);
  rt_.fail_next(operation::copy);
  EXPECT_EQ(code_of([&] { add_one(operation::record); }), errc::job_failed);
  add_one(operation::record);
  add_one(operation::wait);
  EXPECT_TRUE(all_equal(data, 3));
  rt_.fail_next(operation::wait);
  EXPECT_EQ(code_of([&] { add_one(operation::record); }), errc::job_failed);
  EXPECT_EQ(code_of([&] { contents(data); }), errc::dependency_failed);
}

TEST_F(lease_on, holds_its_place_in_flight_until_the_work_has_ended) {
  const group tenant = rt_->make_group({.max_in_flight = 1});
  const auto request = rt_->with().group(tenant);
  const gate during;
  auto held = rt_->with(writes(rt_->make_token())).group(tenant).lease_on(handle());
  during.hold(other_);
  EXPECT_TRUE(contains(text_of([&] { request.launch(nothing); }), "a place in flight"));
  held.release();
  EXPECT_FALSE(request.try_launch(nothing));
  during.open();
  request.launch(nothing).wait();
  static_cast<void>(request.lease_on(handle()));
  request.launch(nothing).wait();
}

TEST_F(lease_on, keeps_its_pages_while_others_come_and_go) {
  const auto kept = make_model();
  const std::vector others{make_model(), make_model(), make_model(), make_model(), make_model()};
  {
    const auto held = rt_->with(writes(kept)).lease_on(handle());
    for (const auto& each : others) rt_->with(writes(each)).launch([](stream s, words all) { add(s, all, 1); });
    fill(other_, span_of(held), 7);
  }
  EXPECT_GT(rt_->stats().bytes_evicted, 0U);
  rt_->with(reads(std::span(others).first(4))).launch(nothing).wait();
  EXPECT_TRUE(all_equal(kept, 7));
}

TEST_F(lease_on, keeps_a_dropped_buffer_while_it_holds_that_ones_pages) {
  auto [first, second] = rt_->with(reads(make_model()), reads(make_model())).lease_on(handle());
  first.release();
  rt_->follow_stream(handle()).wait();
  rt_->trim();
  EXPECT_EQ(rt_->stats().buffers, 2U);
  second.release();
  EXPECT_TRUE(eventually([&] { return rt_->stats().device.used == 0; }));
}

TEST_F(lease_on, a_wait_for_its_pages_is_refused_only_if_no_other_thread_can_make_room) {
  const auto own = make_model();
  const auto anothers = make_model();
  const std::vector wanted{make_model(), make_model(), make_model(), make_model()};
  const auto held = rt_->with(reads(own)).lease_on(handle());
  EXPECT_TRUE(contains(text_of([&] { rt_->with(reads(wanted)).launch(nothing); }), "room for evictable pages"));
  const job queued = rt_->with(reads(wanted)).submit(nothing);
  EXPECT_EQ(code_of([&] { queued.wait(); }), errc::would_deadlock);
  EXPECT_TRUE(queued.cancel());

  auto travelling = rt_->with(reads(anothers)).lease_on(handle()).detach();
  const std::jthread releasing([&] {
    EXPECT_TRUE(blocked_threads(*rt_, 1));
    travelling.release();
  });
  rt_->with(reads(std::span(wanted).first(3))).launch(nothing).wait();
}

TEST_F(lease_on, a_wait_behind_one_that_will_expire_is_not_refused) {
  const auto held = rt_->with(reads(make_model())).lease_on(handle());
  const std::vector all{make_model(), make_model(), make_model(), make_model()};
  const job hopeless = rt_->with(reads(all)).timeout(1h).submit(nothing);
  ASSERT_TRUE(eventually([&] { return contains(rt_->dump(), "evictable pages"); }));
  const std::jthread cancelling([&] {
    EXPECT_TRUE(blocked_threads(*rt_, 1));
    hopeless.cancel();
  });
  rt_->with(reads(make_model())).launch(nothing).wait();
}

TEST_F(lease_on, a_wait_for_pages_turns_to_those_that_a_lease_has_left_to_a_job) {
  const std::vector own{make_model(), make_model()};
  const std::vector anothers{make_model(), make_model()};
  const std::vector wanted{make_model(), make_model()};
  const gate slow;
  const auto held = rt_->with(reads(own)).lease_on(handle());
  auto travelling = rt_->with(reads(anothers)).lease_on(handle());
  for (auto& each : travelling) each.detach();
  rt_->with(reads(anothers)).submit(slow.body());
  ASSERT_TRUE(slow.reached());
  const job waiting = rt_->with(reads(wanted)).submit(nothing);
  ASSERT_TRUE(eventually([&] { return contains(rt_->dump(), "evictable pages"); }));
  travelling.clear();
  rt_->follow_stream(handle()).wait();
  rt_->trim();
  EXPECT_FALSE(waiting.wait_for(20ms));
  slow.open();
  waiting.wait();
}

TEST(device_lease, on_the_cpu_backends_null_stream_begins_when_the_data_is_ready) {
  test_runtime rt({.backend = backend_kind::cpu});
  const auto data = rt.make_buffer<word>(1);
  rt.with(writes(data)).launch([](stream s, words all) {
    busy(s, 20ms);
    fill(s, all, 6);
  });
  const auto held = rt.with(reads(data)).lease_on(nullptr);
  EXPECT_EQ(*held.data(), 6U);
}

TEST(device_lease, may_end_inside_the_body_that_has_the_only_stream) {
  test_runtime rt({.max_streams = 1});
  auto held = rt.with(writes(rt.make_token())).lease_on(nullptr);
  rt.with().launch([&](stream) { held.release(); }).wait();
  EXPECT_FALSE(held);
}

TEST(device_lease, may_outlive_its_runtime) {
  device_lease<word> held;
  job behind;
  {
    test_runtime rt;
    const auto data = rt.make_buffer<word>(1);
    held = rt.with(writes(data)).lease_on(nullptr);
    behind = rt.with(reads(data)).submit(nothing);
  }
  EXPECT_EQ(behind.status(), errc::shut_down);
  EXPECT_EQ(held.size(), 1U);
  held.release();
  EXPECT_FALSE(held);
}

TEST(device_lease, cannot_be_detached_on_the_per_thread_stream) {
  TASUKI_SKIP_WITHOUT_GPU();
  test_runtime rt;
  auto* const per_thread = reinterpret_cast<CUstream_st*>(2);  // NOLINT(performance-no-int-to-ptr)
  auto held = rt.with(writes(rt.make_token())).lease_on(per_thread);
  EXPECT_EQ(code_of([&] { held.detach(); }), errc::invalid_argument);
  EXPECT_TRUE(held);
}

}  // namespace
}  // namespace tasuki::testing::device_lease_test
