// The dispatchers and the workers, with no runtime around them.

#include "sched/dispatchers.hpp"
#include "sched/workers.hpp"
#include "support/support.hpp"

namespace tasuki::testing::threads_test {
namespace {

/// Notes its number, and unblocks the next.
class chained final : public detail::runnable {
 public:
  chained(detail::dispatchers& queue, std::function<void()> note, detail::waiter_ptr next = nullptr)
      : queue_(queue), note_(std::move(note)), next_(std::move(next)) {}

  void wake() noexcept override { queue_.push(*this, priority::normal); }

  void run(detail::wake_set& ready) override {
    note_();
    if (next_) ready.push_back(next_);
  }

 private:
  detail::dispatchers& queue_;
  std::function<void()> note_;
  detail::waiter_ptr next_;
};

TEST(dispatchers, go_straight_on_with_what_a_job_unblocks) {
  detail::dispatchers queue(0us);
  std::vector<int> order;
  std::atomic<int> count = 0;
  const auto make = [&](int number, const detail::waiter_ptr& next) {
    const auto note = [&, number] {
      order.push_back(number);
      ++count;
    };
    return detail::waiter_ptr(new chained(queue, note, next));
  };
  make(1, make(2, nullptr))->wake();
  make(3, nullptr)->wake();
  queue.start(1);
  EXPECT_TRUE(eventually([&] { return count == 3; }));
  queue.stop();
  EXPECT_EQ(order, (std::vector{1, 2, 3}));
}

TEST(workers, count_a_callback_in_the_gate_and_report_what_it_throws) {
  detail::drain_gate work;
  std::string reported;
  detail::workers pool(UINT64_MAX, work, [&](const detail::failure_ptr& cause) { reported = cause->text; });
  const gate running;
  pool.post_callback(nullptr, priority::normal, [&] {
    running.hold_this_thread();
    throw std::runtime_error("no luck");
  });
  ASSERT_TRUE(running.reached());
  EXPECT_FALSE(work.empty());
  running.open();
  ASSERT_TRUE(eventually([&] { return work.empty(); }));
  pool.await_release();
  EXPECT_TRUE(contains(reported, "no luck"));
  EXPECT_EQ(pool.errors.read(), 1U);
}

}  // namespace
}  // namespace tasuki::testing::threads_test
