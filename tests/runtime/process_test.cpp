// fork and exit. Each scenario runs in a child process, and passes if that ends with status 0.

#include "sync/process.hpp"

#include <oneapi/tbb/cache_aligned_allocator.h>
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/version.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <iostream>
#include <memory>
#include <new>

#include "support/spy.hpp"
#include "support/support.hpp"
#include "sync/parallel.hpp"

// NOLINTBEGIN(concurrency-mt-unsafe): calling exit while threads run is the subject

namespace tasuki::testing::process_test {
namespace {

constexpr options small{.max_streams = 4, .max_jobs_per_stream = 8};
constexpr auto increment = [](stream s, words to) { add(s, to, 1); };

/// Runs `child` in a fork and gives its wait status, which is 0 if it returned 0.
int status_of_fork(const std::function<int()>& child) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  // Unlike glibc's, a sanitizer's allocator stays locked in the child if another thread was inside it.
  EXPECT_TRUE(eventually(other_threads_sleep));
#endif
  const pid_t pid = fork();
  if (pid == 0) {
    alarm(20);
    _exit(child());
  }
  int status = -1;
  EXPECT_EQ(waitpid(pid, &status, 0), pid);
  return status;
}

void fork_amid_work() {
  auto rt = std::make_unique<spied_runtime>(small);
  runtime& same = **rt;
  auto data = same.make_buffer<word>(64);
  auto leased = same.make_buffer<word>(64, {.placement = placement::device});
  auto lease = leased.host_write();
  const gate kernel;
  const gate driver;
  job running = same.with(writes(data)).launch(kernel.body());
  job queued = same.with(writes(leased)).submit(increment);
  // The child inherits whatever these two threads hold, and neither thread.
  std::jthread waiter([&] { EXPECT_TRUE(all_equal(leased, 1)); });
  EXPECT_TRUE(blocked_threads(same, 1));
  rt->before_calls(
      [&](operation call) { call == operation::allocate ? driver.hold_this_thread() : nothing(); });
  std::jthread allocator([&] { return same.make_buffer<word>(1 << 20, {.placement = placement::device}); });
  EXPECT_TRUE(driver.reached() && kernel.reached());

  const std::vector<std::function<void()>> calls{[&] { same.with(writes(data)).launch(nothing); },
                                                 [&] { same.with().submit(nothing); },
                                                 [&] { same.with().on_host(nothing); },
                                                 [&] { same.with().try_submit(nothing).value(); },
                                                 [&] { return leased.host_read(); },
                                                 [&] { data.clear_error(); },
                                                 [&] { return same.make_buffer<word>(1); },
                                                 [&] { return same.make_token(); },
                                                 [&] { running.wait(); },
                                                 [&] { return running.done(); },
                                                 [&] { queued.cancel(); },
                                                 [&] { queued.then(nothing); },
                                                 [&] { return same.stats(); },
                                                 [&] { return same.dump(); },
                                                 [&] { return same.health(); },
                                                 [&] { same.trim(); },
                                                 [&] { same.shutdown(); },
                                                 [&] { const runtime another(small); }};
  const int status = status_of_fork([&] {
    for (std::size_t i = 0; i != calls.size(); ++i) {
      if (code_of(calls[i]) != errc::forked) return static_cast<int>(i + 1);
    }
    lease = {};
    running = queued = {};
    data = leased = {};
    rt.reset();
    return 0;
  });
  EXPECT_EQ(status, 0) << "call " << WEXITSTATUS(status) << ", signal " << WTERMSIG(status);

  driver.open();
  kernel.open();
  lease.release();
  waiter.join();
  allocator.join();
  EXPECT_NO_THROW(running.wait());
}

TEST(fork, the_child_gets_forked_and_the_parent_goes_on) { TASUKI_EXPECT_IN_CHILD(fork_amid_work); }

void exit_from_fork() {
  static test_runtime rt(small);
  static const auto data = rt.make_buffer<word>(64);
  static auto lease = data.host_write();
  const job queued = rt.with(writes(data)).submit(increment);
  EXPECT_EQ(status_of_fork([]() -> int { std::exit(0); }), 0);
  lease.release();
  EXPECT_TRUE(all_equal(data, 1));
}

TEST(fork, the_child_may_exit_normally) { TASUKI_EXPECT_IN_CHILD(exit_from_fork); }

/// Leaves a long kernel, and jobs, callbacks and threads behind it and behind a lease.
void leave_work_pending(runtime& rt) {
  static const auto* const kernel = new gate;
  static const auto* const data = new buffer<word>(rt.make_buffer<word>(64));
  static const auto* const leased = new buffer<word>(rt.make_buffer<word>(64));
  [[maybe_unused]] static const auto* const held = new host_lease<word>(leased->host_write());
  rt.with(writes(*data)).launch([](stream s, words) {
    s.backend() == backend_kind::cuda ? busy(s, 300ms) : kernel->hold(s);
  });
  for (int i = 0; i != 50; ++i) {
    rt.with(writes(*data)).submit(increment).then(nothing);
    rt.with(reads(*leased)).timeout(1h).on_host(nothing);
  }
  for (int i = 0; i != 2; ++i) {
    std::thread([] { static_cast<void>(leased->host_read()); }).detach();  // catches nothing
  }
  EXPECT_TRUE(blocked_threads(rt, 2));
}

void exit_with_a_local_runtime() {
  test_runtime rt(small);
  leave_work_pending(rt);
  std::exit(0);
}

void exit_with_a_static_runtime() {
  static test_runtime rt(small);
  leave_work_pending(rt);
}

TEST(exit, with_work_pending_neither_crashes_nor_hangs) { TASUKI_EXPECT_IN_CHILD(exit_with_a_local_runtime); }

TEST(exit, destroys_a_static_runtime_with_work_pending) { TASUKI_EXPECT_IN_CHILD(exit_with_a_static_runtime); }

/// Made before the runtime, so destroyed after the exit handlers of the library and of CUDA.
struct late_user {
  std::unique_ptr<runtime> rt;
  buffer<word> data;
  host_lease<word> lease;
  job pending;

  ~late_user() {
    const std::array codes{code_of([&] { rt->with().launch(nothing); }), code_of([&] { pending.wait(); }),
                           code_of([&] { return data.host_read(); }),
                           code_of([&] { return rt->make_buffer<word>(1); }),
                           code_of([] { const runtime another(small); })};
    rt->shutdown();
    if (std::ranges::count(codes, errc::shut_down) != std::ssize(codes)) {
      std::cerr << ::testing::PrintToString(codes) << '\n';
      _exit(2);
    }
  }
};

void use_from_a_static_destructor() {
  static late_user user;
  user.rt = std::make_unique<runtime>(small);
  user.data = user.rt->make_buffer<word>(64, {.placement = placement::device});
  user.lease = user.data.host_write();
  user.pending = user.rt->with(reads(user.data)).submit(nothing);
}

TEST(exit, static_destructors_get_shut_down_and_may_drop_anything) {
  TASUKI_EXPECT_IN_CHILD(use_from_a_static_destructor);
}

void exit_while_threads_are_busy() {
  static auto* const rt =
      new test_runtime({.max_pending_jobs = 64, .max_streams = 4, .max_jobs_per_stream = 8});
  static std::atomic<int> rounds{0};
  const auto work = [] {
    for (;; ++rounds) {
      const auto data = rt->make_buffer<word>(1000);
      assign(data, 1);
      rt->with(writes(data)).launch(increment);
      rt->with(writes(data)).submit(increment).then(nothing);
      rt->with(writes(data)).on_host([](std::span<word> to) { ++to[0]; });
      if (data.host_read()[0] != 4) _exit(2);
    }
  };
  for (int i = 0; i != 6; ++i) {
    std::thread([work] {
      const std::string ending = text_of(work);
      if (ending.starts_with("tasuki: shut down")) return;
      static_cast<void>(std::fputs(ending.c_str(), stderr));
      _exit(3);
    }).detach();
  }
  EXPECT_TRUE(eventually([] { return rounds > 100; }));
}

TEST(exit, while_threads_are_busy_gives_them_right_data_or_shut_down) {
  TASUKI_EXPECT_IN_CHILD(exit_while_threads_are_busy);
}

/// `place` arranges for its second argument to be called. The child fails if that does not end the process.
void exit_from(const std::function<void(runtime&, const std::function<void()>&)>& place) {
  static test_runtime rt(small);
  const auto data = rt.make_buffer<word>(64);
  const auto held = data.host_write();
  rt.with(writes(data)).submit(increment);
  place(rt, [] { std::exit(0); });
  for (;;) pause();
}

TEST(exit, may_be_called_from_a_body) {
  TASUKI_EXPECT_IN_CHILD(
      [] { exit_from([](runtime& rt, const auto& f) { rt.with().launch([f](stream) { f(); }); }); });
  TASUKI_EXPECT_IN_CHILD(
      [] { exit_from([](runtime& rt, const auto& f) { rt.with().submit([f](stream) { f(); }); }); });
}

void exit_from_a_fault_handler() {
  static test_runtime rt(small);
  rt.on_device_lost([](const health_report&) { std::exit(7); });
  rt.with().submit(fault);
  for (;;) pause();
}

TEST(exit, may_be_called_from_the_fault_handler) {
  EXPECT_EXIT(run_and_exit(exit_from_a_fault_handler), ::testing::ExitedWithCode(7), "");
}

TEST(exit, may_be_called_from_a_callback) {
  TASUKI_EXPECT_IN_CHILD([] {
    exit_from([](runtime& rt, const auto& f) { rt.with().launch(nothing).then([f](auto) { f(); }); });
  });
}

void exit_from_a_loop_on_a_worker() {
  static runtime rt({.backend = backend_kind::cpu});
  static std::atomic<pid_t> stream_thread{0};
  rt.with().launch([](stream s) {
    for_each(s, 1, [](std::size_t) { stream_thread = gettid(); });
    for_each(s, 2, [](std::size_t) {
      if (gettid() != stream_thread) std::exit(0);
      for (;;) pause();
    });
  });
  for (;;) pause();
}

TEST(exit, may_be_called_from_a_loop_of_the_cpu_backend) {
  if (detail::process::cores() == 1) GTEST_SKIP() << "skipped: no worker helps with loops on one core";
  TASUKI_EXPECT_IN_CHILD(exit_from_a_loop_on_a_worker);
}

/// Overwrites what oneTBB has freed on this thread, so that a later use of it shows.
void reuse_freed_tbb_memory() {
  static std::array<char*, 1024> blocks;
  for (std::size_t i = 0; i != blocks.size(); ++i) {
    const std::size_t bytes = (i + 1) * 64;
    blocks.at(i) = tbb::cache_aligned_allocator<char>().allocate(bytes);
    std::fill_n(blocks.at(i), bytes, '\x55');
  }
}

void exit_from_a_loop_on_the_thread_of_its_stream() {
  // A worker in the loop's arena would keep it alive, and so would a piece that has not begun.
  const tbb::global_control no_workers(tbb::global_control::max_allowed_parallelism, 1);
  static int concurrency = 0;
  ASSERT_EQ(0, std::atexit([] {
              reuse_freed_tbb_memory();
              if (tbb::this_task_arena::max_concurrency() != concurrency) _exit(9);
            }));
  static runtime rt({.backend = backend_kind::cpu});
  rt.with().launch([](stream s) {
    for_each(s, 2, [](std::size_t index) {
      concurrency = tbb::this_task_arena::max_concurrency();
      if (index == 1) std::exit(0);
    });
  });
  for (;;) pause();
}

TEST(exit, from_a_loop_on_the_thread_of_its_stream_leaves_tbb_usable_by_exit_handlers) {
  TASUKI_EXPECT_IN_CHILD(exit_from_a_loop_on_the_thread_of_its_stream);
}

void run_a_runtime_with_only_a_loop() {
  runtime rt({.backend = backend_kind::cpu});
  rt.with().launch([](stream s) { for_each(s, 2, [](std::size_t) {}); }).wait();
}

#if TBB_INTERFACE_VERSION >= 12060  // for `finalize`
void finalize_tbb_after_a_loop() {
  run_a_runtime_with_only_a_loop();
  tbb::task_scheduler_handle scheduler{tbb::attach{}};
  EXPECT_FALSE(tbb::finalize(scheduler, std::nothrow));
}

TEST(exit, finds_no_worker_taking_tbb_down) { TASUKI_EXPECT_IN_CHILD(finalize_tbb_after_a_loop); }
#endif

void allow_more_workers_after_a_loop() {
  {
    const tbb::global_control none(tbb::global_control::max_allowed_parallelism, 1);
    run_a_runtime_with_only_a_loop();
  }
  const tbb::global_control three(tbb::global_control::max_allowed_parallelism, 4);
  EXPECT_EQ(detail::parallel::workers(), 3U);
}

TEST(exit, guarding_it_leaves_the_number_of_workers_open) {
  TASUKI_EXPECT_IN_CHILD(allow_more_workers_after_a_loop);
}

void exit_with_a_static_that_used_its_runtime_at_once() {
  struct service {
    service() { rt.with().launch(nothing).wait(); }
    test_runtime rt{small};
  };
  static service one;
  static std::atomic<bool> entered{false};
  one.rt.with().on_host([] {
    for (entered = true;;) std::this_thread::sleep_for(1h);
  });
  EXPECT_TRUE(eventually([] { return entered.load(); }));
}

TEST(exit, does_not_wait_for_endless_work_in_a_static_destructor) {
  TASUKI_EXPECT_IN_CHILD(exit_with_a_static_that_used_its_runtime_at_once);
}

void exit_with_a_static_thread() {
  static std::jthread producer;
  static auto* const rt = new test_runtime(small);
  producer = std::jthread([] {
    if (code_of([] {
          for (;;) rt->with().launch(nothing).wait();
        }) != errc::shut_down)
      _exit(2);
  });
}

TEST(exit, lets_a_static_destructor_join_a_thread_that_uses_the_library) {
  TASUKI_EXPECT_IN_CHILD(exit_with_a_static_thread);
}

/// As a worker does that lets go of a runtime's last reference while `exit` begins.
void join_a_thread_that_exit_has_ended() {
  static std::atomic<bool> ended{false};
  static detail::service_thread late;
  static_cast<void>(std::atexit([] {
    while (!ended) std::this_thread::yield();
    late.join();
  }));
  const runtime rt(small);
  late = detail::service_thread("late", [] {
    thread_local const std::unique_ptr<std::atomic<bool>, void (*)(std::atomic<bool>*)> at_end(
        &ended, [](auto* flag) { *flag = true; });
    while (!detail::process::exiting()) std::this_thread::yield();
  });
}

TEST(exit, leaves_leak_sanitizer_nothing_to_find) { TASUKI_EXPECT_IN_CHILD(join_a_thread_that_exit_has_ended); }

}  // namespace
}  // namespace tasuki::testing::process_test

// NOLINTEND(concurrency-mt-unsafe)
