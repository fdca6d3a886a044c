// Threads that come and go, are cancelled, or take signals.

#include <pthread.h>
#include <unistd.h>

#include <csignal>
#include <future>

#include "support/support.hpp"

namespace tasuki::testing::process_threads_test {
namespace {

constexpr options small{.max_streams = 4, .max_jobs_per_stream = 8};
constexpr auto increment = [](stream s, words to) { add(s, to, 1); };

TEST(threads, jobs_outlive_the_threads_that_made_them) {
  constexpr word count = 20;
  test_runtime rt({.max_streams = 4, .max_jobs_per_stream = 64});
  const auto data = rt.make_buffer<word>(64);
  const gate kernel;
  std::jthread([&] { rt.with(writes(data)).launch(kernel.body()); }).join();
  for (word i = 0; i != count; ++i) {
    std::jthread([&] {
      rt.with(writes(data)).launch(increment);
      rt.with(writes(data)).submit(increment);
    }).join();
  }
  kernel.open();
  EXPECT_TRUE(all_equal(data, 2 * count));
}

TEST(threads, far_more_than_there_are_streams_come_and_go) {
  test_runtime rt(small);
  const auto total = rt.make_buffer<word>(64);
  for (int wave = 0; wave != 25; ++wave) {
    on_threads(8, [&](std::size_t) {
      const auto own = rt.make_buffer<word>(64);
      rt.with(writes(own)).launch(increment);
      rt.with(writes(total)).launch(increment);
      EXPECT_TRUE(all_equal(own, 1));
    });
  }
  EXPECT_TRUE(all_equal(total, 200));
  EXPECT_TRUE(eventually([&] { return rt.stats().buffers == 1; }));
}

TEST(threads, one_thread_outlives_many_runtimes) {
  std::jthread([] {
    for (int i = 0; i != 10; ++i) {
      test_runtime rt(small);
      const auto data = rt.make_buffer<word>(64);
      rt.with(writes(data)).launch(increment);
      EXPECT_TRUE(all_equal(data, 1));
    }
  });
}

TEST(threads, a_thread_local_may_hold_a_lease_and_make_calls_as_its_thread_ends) {
  struct last_words {
    std::function<void()> say;
    ~last_words() { say(); }
  };
  test_runtime rt(small);
  const auto data = rt.make_buffer<word>(64);
  std::jthread([&] {
    thread_local const last_words farewell{[&] { rt.with(writes(data)).launch(increment); }};
    thread_local const auto lease = data.host_write();
    std::ranges::fill(lease, 1);
  }).join();
  EXPECT_TRUE(all_equal(data, 2));
}

/// A bare POSIX thread, which says how it ended.
class posix_thread {
 public:
  explicit posix_thread(std::function<void()> work) : work_(std::move(work)) {
    const auto run = [](void* self) -> void* {
      static_cast<posix_thread*>(self)->work_();
      return nullptr;
    };
    EXPECT_EQ(pthread_create(&thread_, nullptr, run, this), 0);
  }
  posix_thread(const posix_thread&) = delete;
  posix_thread& operator=(const posix_thread&) = delete;

  void cancel() const { EXPECT_EQ(pthread_cancel(thread_), 0); }

  /// True if it was cancelled.
  [[nodiscard]] bool join() const {
    void* result = nullptr;
    EXPECT_EQ(pthread_join(thread_, &result), 0);
    return result == PTHREAD_CANCELED;
  }

 private:
  std::function<void()> work_;
  pthread_t thread_{};
};

TEST(pthread_exit, in_the_body_of_a_launch_fails_that_job_and_ends_the_thread) {
  test_runtime rt(small);
  const auto data = rt.make_buffer<word>(8);
  for (const bool repeated : {false, true}) {
    bool went_on = false;
    const posix_thread quitter([&] {
      if (repeated) rt.with(writes(data)).launch(nothing);
      rt.with(writes(data)).launch([](stream, words) { pthread_exit(nullptr); });
      went_on = true;
    });
    EXPECT_FALSE(quitter.join());
    EXPECT_FALSE(went_on);
    EXPECT_TRUE(contains(text_of([&] { return data.host_read(); }), "its body ended the thread"));
    assign(data, 1);
    EXPECT_TRUE(all_equal(data, 1));
  }
  rt.shutdown();
  EXPECT_EQ(rt.stats().jobs_failed, 2U);
}

TEST(pthread_cancel, gives_up_the_place_of_a_thread_that_waits_for_a_lease) {
  test_runtime rt(small);
  const auto data = rt.make_buffer<word>(8);
  const auto also = rt.make_buffer<word>(8);
  const auto was_reading = rt.make_buffer<word>(8);
  const auto was_writing = rt.make_buffer<word>(8);
  auto held = data.host_read();
  const posix_thread victim([&] {
    const auto own = rt.with(reads(was_reading), writes(was_writing)).lease();
    const auto wanted = rt.with(writes(data), overwrites(also)).lease();
  });
  EXPECT_TRUE(blocked_threads(rt, 1));
  const job behind = rt.with(reads(data)).submit(nothing);
  victim.cancel();
  EXPECT_TRUE(victim.join());

  EXPECT_NO_THROW(behind.wait());
  held.release();
  EXPECT_EQ(code_of([&] { return rt.with(writes(data), writes(also), writes(was_reading)).lease(); }), errc{});
  EXPECT_EQ(code_of([&] { return was_writing.host_read(); }), errc::dependency_failed);
  EXPECT_EQ(rt.stats().threads_blocked, 0);
}

TEST(pthread_cancel, ends_every_kind_of_wait_and_leaves_nothing_taken) {
  test_runtime rt(
      {.max_pending_jobs = 1, .max_streams = 4, .max_jobs_per_stream = 8, .max_device_bytes = 1 << 20});
  const auto data = rt.make_buffer<word>(8);
  const auto leased = rt.make_buffer<word>(8);
  const auto held = leased.host_write();
  const gate kernel;
  const job slow = rt.with(writes(data), writes(rt.make_buffer<std::byte>(768 << 10))).submit(kernel.body());
  ASSERT_TRUE(kernel.reached());
  const std::vector<std::function<void()>> waits{
      [&] { return data.host_write(); },
      [&] { rt.with(writes(leased)).timeout(1h).launch(nothing); },
      [&] { slow.wait(); },
      [&] { rt.with().submit(nothing); },
      [&] { return rt.make_buffer<std::byte>(512 << 10, {.placement = placement::device}); },
      [&] { rt.shutdown(); }};
  for (const auto& each : waits) {
    const posix_thread victim(each);
    EXPECT_TRUE(blocked_threads(rt, 1));
    victim.cancel();
    EXPECT_TRUE(victim.join());
    EXPECT_EQ(rt.stats().threads_blocked, 0);
  }
  kernel.open();
  rt.shutdown();
  EXPECT_EQ(slow.status(), std::error_code());
  EXPECT_EQ(rt.stats().buffers, 2);
}

TEST(pthread_cancel, is_not_acted_on_by_calls_that_do_not_block) {
  bool finished = false;
  const posix_thread victim([&] {
    std::optional<test_runtime> rt(small);
    pthread_cancel(pthread_self());
    {
      const auto data = rt->make_buffer<word>(8, {.placement = placement::device});
      const auto mirrored = rt->make_buffer<word>(8);
      const token guard = rt->make_token();
      assign(mirrored, 1);
      rt->with(writes(data), reads(mirrored)).launch([](stream s, words to, const_words) { add(s, to, 1); });
      const auto held = rt->with(writes(guard)).lease();
      const job queued = rt->with(writes(guard)).submit(nothing);
      queued.then(nothing);
      queued.cancel();
      [[maybe_unused]] const std::error_code polled = queued.status();
      static_cast<void>(rt->with(reads(data)).try_lease());
      static_cast<void>(rt->dump());
      rt->trim();
    }
    rt.reset();
    finished = true;
    pthread_testcancel();
  });
  EXPECT_TRUE(victim.join());
  EXPECT_TRUE(finished);
}

TEST(pthread_cancel, stays_off_in_a_thread_that_has_disabled_it) {
  test_runtime rt(small);
  const auto data = rt.make_buffer<word>(8);
  const auto held = data.host_write();
  errc code{};
  const posix_thread victim([&] {
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, nullptr);
    pthread_cancel(pthread_self());
    code = code_of([&] { return rt.with(reads(data)).timeout(5ms).lease(); });
    pthread_testcancel();
  });
  EXPECT_FALSE(victim.join());
  EXPECT_EQ(code, errc::timed_out);
}

std::atomic<int> signals_taken{0};

/// Counts SIGUSR1 for a scope, and lets it interrupt system calls.
class signal_counter {
 public:
  signal_counter() {
    signals_taken = 0;
    struct sigaction action{};
    action.sa_handler = [](int) { ++signals_taken; };
    sigaction(SIGUSR1, &action, &before_);
  }
  signal_counter(const signal_counter&) = delete;
  signal_counter& operator=(const signal_counter&) = delete;
  ~signal_counter() { sigaction(SIGUSR1, &before_, nullptr); }

 private:
  struct sigaction before_{};
};

TEST(signals, neither_end_a_wait_early_nor_prolong_it) {
  const signal_counter counter;
  test_runtime rt(small);
  const auto data = rt.make_buffer<word>(8);
  auto held = data.host_write();
  const job queued = rt.with(reads(data)).submit(nothing);
  std::atomic<bool> timed_out{false};
  std::array waiters{std::jthread([&] { EXPECT_TRUE(all_equal(data, 7)); }),
                     std::jthread([&] { EXPECT_TRUE(queued.wait_for(1h) && queued.done()); }),
                     std::jthread([&] {
                       const auto start = std::chrono::steady_clock::now();
                       EXPECT_FALSE(queued.wait_for(50ms));
                       EXPECT_GE(std::chrono::steady_clock::now() - start, 50ms);
                       timed_out = true;
                       queued.wait();
                     })};
  EXPECT_TRUE(eventually([&] {
    for (std::jthread& each : waiters) pthread_kill(each.native_handle(), SIGUSR1);
    return timed_out.load();
  }));
  EXPECT_TRUE(blocked_threads(rt, 3));
  std::ranges::fill(held, 7);
  held.release();
  waiters = {};
  EXPECT_GT(signals_taken, 0);
}

TEST(signals, are_blocked_on_the_runtimes_threads_and_left_alone_on_the_callers) {
  const auto is_blocked = [](int signal) {
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, nullptr, &mask);
    return sigismember(&mask, signal) == 1;
  };
  const bool before = is_blocked(SIGTERM);
  test_runtime rt(small);
  rt.with().launch([](stream s) { busy(s, 1us); });
  EXPECT_EQ(is_blocked(SIGTERM), before);
  const job checked = rt.with().submit([&](stream) {
    EXPECT_TRUE(is_blocked(SIGTERM));
    EXPECT_FALSE(is_blocked(SIGSEGV)) << "a crash handler must still run";
  });
  checked.wait();
}

}  // namespace
}  // namespace tasuki::testing::process_threads_test
