// After a device fault everything that waits ends once with device_lost. A real fault takes the whole process's
// GPU with it, so those tests run in a child.

#include <algorithm>
#include <future>
#include <iostream>
#include <memory>
#include <stdexcept>

#include "support/spy.hpp"
#include "support/support.hpp"

namespace tasuki::testing::device_fault_test {
namespace {

using std::chrono::steady_clock;

constexpr options small{.max_streams = 4, .max_jobs_per_stream = 8};

job fault_behind(const gate& kernel, runtime& rt, const buffer<word>& data) {
  return rt.with(writes(data)).name("culprit").launch([&](stream s, words) {
    kernel.hold(s);
    fault(s);
  });
}

/// Makes each call on a thread of its own, and expects `device_lost` from all once `kernel` opens.
void expect_all_to_wake(runtime& rt, const gate& kernel, const std::vector<std::function<void()>>& waits) {
  std::vector<steady_clock::time_point> woke(waits.size());
  const std::jthread opener([&] {
    EXPECT_TRUE(blocked_threads(rt, waits.size())) << rt.dump();
    kernel.open();
  });
  on_threads(waits.size(), [&](std::size_t i) {
    EXPECT_EQ(code_of(waits[i]), errc::device_lost) << "waiter " << i;
    woke[i] = steady_clock::now();
  });
  const auto [first, last] = std::ranges::minmax(woke);
  std::cout << "the last of " << waits.size() << " waiters woke "
            << std::chrono::duration<double, std::milli>(last - first).count() << " ms after the first\n";
}

TEST(device_fault, spares_a_job_whose_result_was_read) {
  TASUKI_EXPECT_IN_CHILD([] {
    test_runtime rt({.max_streams = 4});
    const auto data = rt.make_buffer<word>(8, {.placement = placement::mapped});
    const job delivered =
        rt.with(writes(data)).name("delivered").launch([](stream s, words all) { fill(s, all, 7); });
    EXPECT_TRUE(all_equal(data, 7));
    EXPECT_EQ(code_of([&] { rt.with().launch(fault).wait(); }), errc::device_lost);
    EXPECT_EQ(delivered.status(), std::error_code());
    const health_report health = rt.health();
    for (const std::string& each : health.jobs_in_flight) EXPECT_FALSE(contains(each, "delivered"));
  });
}

void fault_with_800_jobs_pending() {
  constexpr std::size_t count = 800;
  std::array<std::atomic<int>, count> told{};
  std::atomic<int> handled{0};
  const auto owned = std::make_shared<int>();
  test_runtime rt(
      {.max_pending_jobs = count, .max_streams = 4, .max_jobs_per_stream = 64, .max_device_bytes = 1 << 20});
  rt.on_device_lost([&](const health_report& report) { handled += report.ok ? 100 : 1; });
  const auto data = rt.make_buffer<word>(64, {.name = "data"});
  const auto leased = rt.make_buffer<word>(64);
  const auto lazy = rt.make_buffer<std::byte>(512 << 10);
  const auto held = leased.host_write();
  const job earlier = rt.with(writes(data)).launch(nothing);
  earlier.wait();

  const gate kernel;
  const job culprit = fault_behind(kernel, rt, data);
  rt.with(writes(rt.make_buffer<std::byte>(768 << 10))).launch(nothing);
  const auto body = [owned](auto&&...) {};
  std::vector<job> jobs;
  for (std::size_t i = 0; i != count; ++i) {
    // First those that reach a stream or wait for one, and then each way of being kept on the host.
    const std::size_t kind = i < count / 2 ? 0 : 1 + (i % 4);
    if (kind == 0) jobs.push_back(rt.with(writes(data)).submit(body));
    if (kind == 1) jobs.push_back(rt.with(reads(leased)).timeout(1h).submit(body));
    if (kind == 2) jobs.push_back(rt.with().after(culprit).when_ready().submit(body));
    if (kind == 3) jobs.push_back(rt.with().after(culprit).on_host(body));
    if (kind == 4) jobs.push_back(rt.with(reads(data)).on_host(body));
    jobs.back().then([&told, i](std::error_code code) { told[i] += code == errc::device_lost ? 1 : 100; });
  }
  EXPECT_TRUE(eventually([&] { return rt.stats().jobs_in_flight > 64; }));
  EXPECT_TRUE(rt.health());

  std::vector<std::function<void()>> waits{
      [&] { culprit.wait(); },
      [&] { return culprit.wait_for(1h); },
      [&] { return data.host_read(); },
      [&] { return data.host_overwrite(); },
      [&] { return leased.host_read(); },
      [&] { rt.with(writes(leased)).launch(nothing); },
      [&] { rt.with().after(culprit).when_ready().launch(nothing); },
      [&] { rt.with(writes(lazy)).launch(nothing); },
      [&] { return rt.make_buffer<std::byte>(512 << 10, {.placement = placement::device}); },
      [&] { rt.with().submit(nothing); }};
  for (std::size_t i = 0; i < count; i += 37) waits.emplace_back([&jobs, i] { jobs[i].wait(); });
  expect_all_to_wake(rt, kernel, waits);

  rt.shutdown();
  EXPECT_EQ(std::count(told.begin(), told.end(), 1), count);
  EXPECT_EQ(std::ranges::count(jobs, make_error_code(errc::device_lost), &job::status), count);
  EXPECT_EQ(owned.use_count(), 2) << "a callable was not destroyed";
  EXPECT_EQ(handled, 1);
  EXPECT_EQ(earlier.status(), std::error_code());
  EXPECT_EQ(rt.stats().jobs_failed, count + 2);
  EXPECT_EQ(rt.stats().jobs_queued + rt.stats().jobs_in_flight, 0);
  held[0] = 1;  // a lease stays valid

  const health_report report = rt.health();
  EXPECT_FALSE(report);
  EXPECT_FALSE(report.reason.empty());
  const auto is_culprit = [](const std::string& each) {
    return contains(each, "\"culprit\"") && contains(each, "\"data\"");
  };
  EXPECT_EQ(std::ranges::count_if(report.jobs_in_flight, is_culprit), 1);
  EXPECT_TRUE(contains(rt.dump(), report.reason));
}

TEST(device_fault, ends_every_pending_job_waiter_and_callback_once) {
  TASUKI_EXPECT_IN_CHILD(fault_with_800_jobs_pending);
}

void expect_new_work_to_be_refused(runtime& rt, const buffer<word>& data) {
  const auto request = rt.with(overwrites(data));
  EXPECT_EQ(code_of([&] { request.launch(nothing); }), errc::device_lost);
  EXPECT_EQ(code_of([&] { request.submit(nothing); }), errc::device_lost);
  EXPECT_EQ(code_of([&] { request.on_host(nothing); }), errc::device_lost);
  EXPECT_EQ(code_of([&] { return request.lease(); }), errc::device_lost);
  EXPECT_EQ(request.try_launch(nothing).error(), errc::device_lost);
  EXPECT_EQ(request.try_submit(nothing).error(), errc::device_lost);
  EXPECT_EQ(request.try_on_host(nothing).error(), errc::device_lost);
  EXPECT_EQ(request.try_lease().error(), errc::device_lost);
  EXPECT_EQ(code_of([&] { return rt.make_buffer<word>(1); }), errc::device_lost);
  EXPECT_EQ(code_of([&] { data.clear_error(); }), errc::device_lost);
}

void fault_with_nobody_waiting() {
  std::atomic<int> handled{0};
  const auto count = [&](const health_report& report) {
    handled += report.jobs_in_flight.size() == 1 ? 1 : 100;
  };
  test_runtime rt(small);
  const auto unrelated = rt.make_buffer<word>(64);
  rt.on_device_lost([](const health_report&) { throw std::runtime_error("a poor handler"); });
  rt.on_device_lost(count);
  const gate kernel;
  fault_behind(kernel, rt, rt.make_buffer<word>(64));
  kernel.open();
  EXPECT_TRUE(eventually([&] { return handled != 0; }));

  expect_new_work_to_be_refused(rt, unrelated);
  rt.on_device_lost(count);
  rt.trim();
  rt.shutdown();
  EXPECT_EQ(handled, 2);
  EXPECT_EQ(rt.stats().callback_errors, 1);
}

TEST(device_fault, is_noticed_with_nobody_waiting_and_new_work_is_refused) {
  TASUKI_EXPECT_IN_CHILD(fault_with_nobody_waiting);
}

void fault_under_load() {
  constexpr std::size_t threads = 8;
  std::atomic<int> accepted{0};
  std::atomic<int> told{0};
  test_runtime rt({.max_pending_jobs = 32, .max_streams = 4, .max_jobs_per_stream = 8});
  const auto shared = rt.make_buffer<word>(64);
  on_threads(threads, [&](std::size_t self) {
    const errc code = code_of([&] {
      const auto own = rt.make_buffer<word>(64, {.placement = static_cast<placement>(self % 3)});
      const auto increment = [](stream s, words to) { add(s, to, 1); };
      for (word round = 1;; ++round) {
        if (self == 0 && round == 30) rt.with().submit(fault);
        rt.with(writes(shared)).submit(increment).then([&](std::error_code status) {
          EXPECT_TRUE(!status || status == errc::device_lost) << status.message();
          ++told;
        });
        ++accepted;
        rt.with(writes(own)).launch(increment);
        EXPECT_TRUE(all_equal(own, round)) << "a lease showed data that was never computed";
      }
    });
    EXPECT_EQ(code, errc::device_lost);
  });
  rt.shutdown();
  EXPECT_EQ(told, accepted);
}

TEST(device_fault, amid_busy_threads_gives_right_data_or_device_lost) {
  TASUKI_EXPECT_IN_CHILD(fault_under_load);
}

void fault_during_shutdown() {
  test_runtime rt(small);
  const auto data = rt.make_buffer<word>(64);
  const auto leased = rt.make_buffer<word>(64);
  const auto held = leased.host_write().detach();
  const gate kernel;
  const job culprit = fault_behind(kernel, rt, data);
  const job behind_lease = rt.with(reads(leased)).submit(nothing);
  auto reader = std::async(std::launch::async, code_of, [&] { return data.host_read(); });
  EXPECT_TRUE(blocked_threads(rt, 1));
  const std::jthread opener([&] {
    EXPECT_TRUE(blocked_threads(rt, 2));
    kernel.open();
  });
  rt.shutdown();
  EXPECT_EQ(reader.get(), errc::device_lost);
  EXPECT_EQ(culprit.status(), errc::device_lost);
  EXPECT_EQ(behind_lease.status(), errc::device_lost);
}

TEST(device_fault, ends_a_shutdown_that_waits) { TASUKI_EXPECT_IN_CHILD(fault_during_shutdown); }

TEST(device_fault, may_be_reported_by_any_driver_call) {
  using enum operation;
  for (const operation call : {allocate, copy, run, record, query}) {
    SCOPED_TRACE(static_cast<int>(call));
    std::atomic<int> handled{0};
    spied_runtime rt(small);
    rt->on_device_lost([&](const health_report&) { ++handled; });
    const auto leased = rt->make_buffer<word>(64);
    const auto held = leased.host_write().detach();
    const job queued = rt->with(reads(leased)).submit(nothing);
    const auto data = rt->make_buffer<word>(64);
    assign(data, 1);
    // The device goes on after a pretended loss, so no copy may be under way when it is reported.
    if (call != allocate && call != copy) rt->with(reads(data)).launch(nothing).wait();

    // Every time, as after a real loss. Otherwise another thread's query could find that the job has ended.
    rt.fail_every(call, errc::device_lost);
    EXPECT_EQ(code_of([&] { rt->with(reads(data)).launch(nothing).wait(); }), errc::device_lost);
    EXPECT_EQ(code_of([&] { queued.wait(); }), errc::device_lost);
    EXPECT_EQ(rt->health().reason, "an injected failure");
    expect_new_work_to_be_refused(*rt, data);
    rt->shutdown();
    EXPECT_EQ(handled, 1);
  }
}

TEST(device_fault, a_handler_is_dropped_uncalled_if_there_is_none) {
  const auto owned = std::make_shared<int>();
  buffer<word> survivor;
  {
    test_runtime rt(small);
    survivor = rt.make_buffer<word>(1);
    rt.on_device_lost([owned, survivor](const health_report&) { ADD_FAILURE() << "the device is sound"; });
  }
  EXPECT_EQ(owned.use_count(), 1);
}

}  // namespace
}  // namespace tasuki::testing::device_fault_test
