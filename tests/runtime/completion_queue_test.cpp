// The completion queue and its descriptor.

#include <poll.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <map>
#include <tasuki/completion_queue.hpp>

#include "support/support.hpp"

namespace tasuki::testing::completion_queue_test {
namespace {

constexpr options small{.max_streams = 4, .max_jobs_per_stream = 8};
constexpr int patience_ms = 20'000;

bool readable(int descriptor, int wait_ms) {
  pollfd asked{.fd = descriptor, .events = POLLIN, .revents = 0};
  return poll(&asked, 1, wait_ms) == 1 && asked.revents == POLLIN;
}

TEST(completion_queue, is_readable_from_the_end_of_a_job_until_it_is_drained) {
  test_runtime rt(small);
  completion_queue queue;
  const gate held;
  queue.watch(rt.with().submit(held.body()), UINT64_MAX);
  ASSERT_TRUE(held.reached());
  EXPECT_FALSE(readable(queue.descriptor(), 0));
  EXPECT_TRUE(queue.drain().empty());

  held.open();
  ASSERT_TRUE(readable(queue.descriptor(), patience_ms));
  const auto ended = queue.drain();
  ASSERT_EQ(ended.size(), 1);
  EXPECT_EQ(ended[0].tag, UINT64_MAX);
  EXPECT_FALSE(ended[0].status);
  EXPECT_FALSE(readable(queue.descriptor(), 0));
  EXPECT_TRUE(queue.drain().empty());
}

TEST(completion_queue, gives_each_watch_the_status_of_its_job) {
  test_runtime rt(small);
  completion_queue queue;
  const token guard = rt.make_token();
  auto held = rt.with(writes(guard)).lease();
  const job unwanted = rt.with(reads(guard)).submit(nothing);
  queue.watch(unwanted, 1);
  ASSERT_TRUE(unwanted.cancel());
  queue.watch(unwanted, 1);
  queue.watch(rt.with().on_host([] { throw std::runtime_error("no"); }), 2);
  queue.watch(rt.with(reads(guard)).submit(nothing), 3);
  held.release();
  rt.shutdown();

  std::multimap<std::uint64_t, std::error_code> seen;
  for (const auto& [tag, status] : queue.drain()) seen.emplace(tag, status);
  const decltype(seen) expected{{1, errc::cancelled}, {1, errc::cancelled}, {2, errc::job_failed}, {3, {}}};
  EXPECT_EQ(seen, expected);
}

TEST(completion_queue, loses_no_edge_while_many_threads_watch) {
  constexpr std::size_t threads = 4;
  constexpr std::size_t each = 500;
  test_runtime rt(small);
  completion_queue queue;
  const int poller = epoll_create1(EPOLL_CLOEXEC);
  epoll_event event{.events = EPOLLIN | EPOLLET, .data = {}};
  ASSERT_EQ(epoll_ctl(poller, EPOLL_CTL_ADD, queue.descriptor(), &event), 0);

  const std::jthread producers(on_threads, threads, [&](std::size_t id) {
    for (std::size_t i = 0; i != each; ++i) queue.watch(rt.with().launch(nothing), id * each + i);
  });
  std::vector<int> seen(threads * each);
  for (std::size_t count = 0; count < seen.size();) {
    ASSERT_EQ(epoll_wait(poller, &event, 1, patience_ms), 1) << "after " << count << " entries";
    for (const auto& ended : queue.drain()) {
      ++seen.at(ended.tag);
      ++count;
    }
  }
  close(poller);
  EXPECT_EQ(seen, std::vector(seen.size(), 1));
}

TEST(completion_queue, leaves_its_old_descriptor_alone_when_a_job_outlives_it) {
  test_runtime rt(small);
  const gate held;
  const job late = rt.with().submit(held.body());
  ASSERT_TRUE(held.reached());
  int number = -1;
  {
    completion_queue gone;
    gone.watch(late, 1);
    number = gone.descriptor();
  }
  const completion_queue heir;
  ASSERT_EQ(heir.descriptor(), number) << "the descriptor was not closed";
  held.open();
  rt.shutdown();
  EXPECT_FALSE(late.status());
  EXPECT_FALSE(readable(number, 0));
}

TEST(completion_queue, refuses_an_empty_handle) {
  completion_queue queue;
  EXPECT_EQ(code_of([&] { queue.watch(job(), 1); }), errc::invalid_argument);
}

TEST(completion_queue, says_when_there_is_no_descriptor) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "skipped: UBSan, which runs with this sanitizer, needs descriptors to check an exception";
#endif
  rlimit before{};
  ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &before), 0);
  const rlimit none{.rlim_cur = 0, .rlim_max = before.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &none), 0);
  std::error_code code;
  try {
    const completion_queue queue;
  } catch (const std::system_error& refused) {
    code = refused.code();
  }
  setrlimit(RLIMIT_NOFILE, &before);
  EXPECT_EQ(code, std::errc::too_many_files_open);
}

TEST(completion_queue, is_no_cancellation_point) {
  test_runtime rt(small);
  std::optional<completion_queue> queue(std::in_place);
  queue->watch(rt.with().launch(nothing), 1);
  ASSERT_TRUE(readable(queue->descriptor(), patience_ms));
  std::size_t drained = 0;
  std::thread([&] {
    pthread_cancel(pthread_self());
    drained = queue->drain().size();
    queue.reset();
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, nullptr);
  }).join();
  EXPECT_EQ(drained, 1);
}

TEST(completion_queue, keeps_its_wake_up_from_a_forked_child) {
  TASUKI_EXPECT_IN_CHILD([] {
    test_runtime rt(small);
    completion_queue queue;
    queue.watch(rt.with().launch(nothing), 1);
    rt.shutdown();
    const pid_t child = fork();
    if (child == 0) _exit(code_of([&] { return queue.drain(); }) == errc::forked ? 0 : 1);
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
    EXPECT_TRUE(readable(queue.descriptor(), 0));
  });
}

}  // namespace
}  // namespace tasuki::testing::completion_queue_test
