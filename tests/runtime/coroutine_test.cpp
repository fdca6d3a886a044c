// co_await on jobs and leases.

#include <deque>
#include <future>
#include <memory>
#include <mutex>
#include <tasuki/coroutine.hpp>

#include "support/support.hpp"

namespace tasuki::testing::coroutine_test {
namespace {

constexpr options small{.max_streams = 4, .max_jobs_per_stream = 8};

/// A coroutine that starts at once, and is destroyed with this handle.
class routine {
 public:
  // NOLINTBEGIN(readability-convert-member-functions-to-static): the compiler calls them on the promise
  struct promise_type {
    std::exception_ptr thrown;

    routine get_return_object() { return routine(std::coroutine_handle<promise_type>::from_promise(*this)); }
    std::suspend_never initial_suspend() { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { thrown = std::current_exception(); }
  };
  // NOLINTEND(readability-convert-member-functions-to-static)

  routine(routine&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  ~routine() { destroy(); }

  void destroy() {
    if (handle_) std::exchange(handle_, nullptr).destroy();
  }
  [[nodiscard]] bool done() const { return handle_.done(); }
  void rethrow() const {
    if (handle_.promise().thrown) std::rethrow_exception(handle_.promise().thrown);
  }
  [[nodiscard]] errc code() const {
    return code_of([this] { rethrow(); });
  }

 private:
  explicit routine(std::coroutine_handle<promise_type> handle) : handle_(handle) {}

  std::coroutine_handle<promise_type> handle_;
};

/// An event loop that the test turns by hand.
class loop {
 public:
  auto executor() {
    return [this](std::function<void()> resume) {
      const std::lock_guard lock(guard_);
      queued_.push_back(std::move(resume));
    };
  }

  [[nodiscard]] bool idle() {
    const std::lock_guard lock(guard_);
    return queued_.empty();
  }

  [[nodiscard]] bool run_one() {
    if (!eventually([this] { return !idle(); })) return false;
    std::unique_lock lock(guard_);
    const std::function<void()> next = std::move(queued_.front());
    queued_.pop_front();
    lock.unlock();
    next();
    return true;
  }

 private:
  std::mutex guard_;
  std::deque<std::function<void()>> queued_;
};

routine await(auto awaiter, std::thread::id* resumed_on = nullptr) {
  static_cast<void>(co_await awaiter);
  if (resumed_on != nullptr) *resumed_on = std::this_thread::get_id();
}

TEST(async_wait, resumes_on_the_executor_when_the_job_has_ended) {
  test_runtime rt(small);
  loop events;
  const gate held;
  std::thread::id resumed_on;
  const routine waiting = await(async_wait(rt.with().submit(held.body()), events.executor()), &resumed_on);
  ASSERT_TRUE(held.reached());
  EXPECT_TRUE(events.idle());
  held.open();
  rt.shutdown();
  EXPECT_FALSE(waiting.done());
  ASSERT_TRUE(events.run_one());
  EXPECT_EQ(resumed_on, std::this_thread::get_id());
}

TEST(async_wait, goes_through_the_executor_even_for_a_job_that_had_ended) {
  test_runtime rt(small);
  loop events;
  const job ended = rt.with().launch(nothing);
  ended.wait();
  const routine waiting = await(async_wait(ended, events.executor()));
  EXPECT_FALSE(waiting.done());
  ASSERT_TRUE(events.run_one());
  EXPECT_TRUE(waiting.done());
}

TEST(async_wait, throws_the_error_that_wait_would) {
  test_runtime rt(small);
  loop events;
  const job failing = rt.with().name("doomed").on_host([] { throw std::runtime_error("no luck"); });
  const routine waiting = await(async_wait(failing, events.executor()));
  ASSERT_TRUE(events.run_one());
  EXPECT_EQ(waiting.code(), errc::job_failed);
  EXPECT_TRUE(contains(text_of([&] { waiting.rethrow(); }), "no luck"));
}

TEST(async_wait, refuses_an_empty_handle_without_suspending) {
  loop events;
  const routine waiting = await(async_wait(job(), events.executor()));
  EXPECT_TRUE(waiting.done());
  EXPECT_EQ(waiting.code(), errc::invalid_argument);
}

TEST(async_wait, and_async_lease_refuse_a_null_or_empty_executor) {
  test_runtime rt(small);
  const auto data = rt.make_buffer<word>(1);
  const job ended = rt.with().launch(nothing);
  const auto expect_refusal = [&](const auto& executor) {
    EXPECT_EQ(code_of([&] { static_cast<void>(async_wait(ended, executor)); }), errc::invalid_argument);
    EXPECT_EQ(code_of([&] { static_cast<void>(async_lease(rt.with(overwrites(data)), executor)); }),
              errc::invalid_argument);
  };
  using signature = void(const std::function<void()>&);
  expect_refusal(static_cast<signature*>(nullptr));
  expect_refusal(std::function<signature>());
  EXPECT_TRUE(all_equal(data, 0));
}

routine await_on_the_spot(runtime& rt, int rounds, std::promise<void>& finished) {
  for (int i = 0; i != rounds; ++i) {
    auto move_only = [owned = std::make_unique<int>()](const auto& resume) { resume(); };
    co_await async_wait(rt.with().launch(nothing), std::move(move_only));
  }
  finished.set_value();
}

TEST(async_wait, takes_a_move_only_executor_that_resumes_on_the_spot) {
  test_runtime rt(small);
  std::promise<void> finished;
  const routine waiting = await_on_the_spot(rt, 200, finished);
  EXPECT_EQ(finished.get_future().wait_for(20s), std::future_status::ready);
  rt.shutdown();
}

TEST(async_wait, calls_no_executor_for_a_destroyed_coroutine_and_lets_the_job_go_on) {
  test_runtime rt(small);
  loop events;
  const token guard = rt.make_token();
  auto held = rt.with(writes(guard)).lease();
  const job queued = rt.with(reads(guard)).submit(nothing);
  await(async_wait(queued, events.executor())).destroy();
  held.release();
  rt.shutdown();
  EXPECT_TRUE(events.idle());
  EXPECT_FALSE(queued.status());
}

TEST(async_wait, keeps_no_executor_beyond_its_coroutine) {
  test_runtime rt(small);
  const gate held;
  const auto part_of_the_loop = std::make_shared<int>();
  routine waiting = await(async_wait(rt.with().submit(held.body()), [part_of_the_loop](const auto&) {}));
  waiting.destroy();
  EXPECT_EQ(part_of_the_loop.use_count(), 1);
}

TEST(async_wait, does_not_resume_a_coroutine_that_was_destroyed_in_the_executors_queue) {
  test_runtime rt(small);
  loop events;
  std::thread::id resumed_on;
  routine waiting = await(async_wait(rt.with().launch(nothing), events.executor()), &resumed_on);
  rt.shutdown();
  waiting.destroy();
  ASSERT_TRUE(events.run_one());
  EXPECT_EQ(resumed_on, std::thread::id());
}

// A missing wait shows as a race on `left` under ThreadSanitizer, and otherwise in nearly every run.
TEST(async_wait, resumes_only_when_the_worker_has_left_the_executor) {
  test_runtime rt(small);
  loop events;
  bool left = false;
  const routine waiting = await(async_wait(rt.with().launch(nothing), [&](const auto& resume) {
    events.executor()(resume);
    left = eventually([&] { return events.idle(); });
  }));
  ASSERT_TRUE(events.run_one());
  EXPECT_TRUE(left);
  rt.shutdown();
}

routine add_into(runtime& rt, loop& events, buffer<word> from, buffer<word> to) {
  auto [source, target] = co_await async_lease(rt.with(reads(from), writes(to)), events.executor());
  co_await async_wait(rt.with().launch(nothing), events.executor());
  target[0] += source[0];
}

TEST(async_lease, has_its_place_from_the_call_and_keeps_it_across_suspensions) {
  test_runtime rt(small);
  loop events;
  const auto from = rt.make_buffer<word>(1);
  const auto to = rt.make_buffer<word>(1);
  const gate held;
  rt.with(writes(from)).launch([&](stream s, words all) {
    held.hold(s);
    fill(s, all, 7);
  });
  const routine adding = add_into(rt, events, from, to);
  const job later = rt.with(writes(from)).submit([](stream s, words all) { fill(s, all, 9); });
  EXPECT_TRUE(events.idle());
  held.open();
  ASSERT_TRUE(events.run_one());
  EXPECT_FALSE(later.done());
  ASSERT_TRUE(events.run_one());
  ASSERT_TRUE(adding.done());
  EXPECT_TRUE(all_equal(to, 7));
  EXPECT_TRUE(all_equal(from, 9));
}

TEST(async_lease, throws_a_timeout_on_resuming_and_marks_nothing) {
  test_runtime rt(small);
  loop events;
  const auto data = rt.make_buffer<word>(1);
  auto held = data.host_write();
  const routine waiting = await(async_lease(rt.with(writes(data)).timeout(1ms), events.executor()));
  ASSERT_TRUE(events.run_one());
  EXPECT_EQ(waiting.code(), errc::timed_out);
  held.release();
  EXPECT_TRUE(all_equal(data, 0));
}

TEST(async_lease, throws_overloaded_rather_than_wait_for_room) {
  test_runtime rt({.max_pending_jobs = 1, .max_streams = 4, .max_jobs_per_stream = 8});
  loop events;
  const auto data = rt.make_buffer<word>(1);
  const gate held;
  rt.with().submit(held.body());
  EXPECT_EQ(code_of([&] { return async_lease(rt.with(reads(data)), events.executor()); }), errc::overloaded);
}

TEST(async_lease, frees_the_buffer_of_a_coroutine_that_was_destroyed_before_the_grant) {
  test_runtime rt(small);
  loop events;
  const auto data = rt.make_buffer<word>(1);
  auto held = data.host_write();
  held[0] = 5;
  await(async_lease(rt.with(writes(data)), events.executor())).destroy();
  held.release();
  EXPECT_EQ(rt.with(reads(data)).timeout(20s).lease()[0], 5);
  rt.shutdown();
  EXPECT_TRUE(events.idle());
}

TEST(async_lease, marks_what_a_destroyed_coroutine_was_to_overwrite_and_nothing_else) {
  test_runtime rt(small);
  for (const bool granted : {false, true}) {
    loop events;
    const std::vector replaced{rt.make_buffer<word>(1), rt.make_buffer<word>(1)};
    const auto kept = rt.make_buffer<word>(1);
    auto held = kept.host_write();
    routine waiting = await(async_lease(rt.with(overwrites(replaced), writes(kept)), events.executor()));
    if (granted) held.release();
    ASSERT_TRUE(eventually([&] { return !granted || !events.idle(); }));
    waiting.destroy();
    held.release();
    for (const auto& each : replaced)
      EXPECT_EQ(code_of([&] { return each.host_read(); }), errc::dependency_failed);
    EXPECT_TRUE(all_equal(kept, 0));
  }
}

TEST(async_wait, leaves_the_error_of_a_destroyed_coroutine_unseen) {
  std::atomic<int> unseen{0};
  test_runtime rt(small);
  rt.on_unseen_failure([&](const error&) { ++unseen; });
  loop events;
  const auto failing = [&] { return rt.with().submit([](stream) { throw std::bad_alloc(); }); };
  {
    const routine resumed = await(async_wait(failing(), events.executor()));
    ASSERT_TRUE(events.run_one());
    await(async_wait(failing(), events.executor())).destroy();
  }
  rt.shutdown();
  EXPECT_EQ(unseen, 1);
}

TEST(async_lease, frees_the_buffer_of_a_coroutine_that_was_destroyed_in_a_stopped_loop) {
  test_runtime rt(small);
  loop events;
  const auto data = rt.make_buffer<word>(1);
  routine waiting = await(async_lease(rt.with(writes(data)), events.executor()));
  ASSERT_TRUE(eventually([&] { return !events.idle(); }));
  EXPECT_EQ(rt.with(reads(data)).try_lease().error(), errc::busy);
  waiting.destroy();
  EXPECT_EQ(rt.with(reads(data)).timeout(20s).lease()[0], 0);
}

}  // namespace
}  // namespace tasuki::testing::coroutine_test
