#include "stream/stream_pool.hpp"

#include <deque>

#include "backend/forwarding.hpp"
#include "support/counting_waiter.hpp"
#include "support/support.hpp"

namespace tasuki::testing::stream_pool_test {
namespace {

using detail::fence;
using detail::stream_slot;

/// Its events happen when the test says so.
class held_device final : public detail::forwarding_backend {
 public:
  held_device() : forwarding_backend(detail::make_cpu_backend(0)) {}

  bool has_happened(detail::event_id /*event*/) override { return answer(); }

  std::function<bool()> answer = [] { return false; };

 private:
  void before(detail::operation /*call*/) override {}
};

struct work final : detail::submission {
  void complete(bool lost, detail::wake_set& /*ready*/) noexcept override { on_complete(lost); }

  std::function<void(bool)> on_complete = [](bool) {};
};

class stream_pool : public ::testing::Test {
 protected:
  detail::stream_choice take(const detail::fence_set& predecessors = {}, bool launches = true) {
    return pool_.take({.predecessors = predecessors, .caller = launches ? &thread_ : nullptr});
  }

  fence enqueue(stream_slot& on) {
    gate_.add();
    const fence end = on.record(&work_.emplace_back());
    pool_.give_back(on);
    return end;
  }

  held_device device_;
  detail::device_health health_{[this] {
                                  for (const auto& each : pool_) each->note_loss();
                                  return std::vector<std::string>();
                                },
                                [] {}};
  detail::drain_gate gate_;
  detail::stream_pool pool_{device_, {.max_streams = 5, .max_jobs_per_stream = 2}, health_, gate_, [] {}};
  detail::owned_streams thread_;
  std::deque<work> work_;
};

TEST_F(stream_pool, completes_in_order_and_under_no_lock) {
  stream_slot& own = *take().taken;
  enqueue(own);
  const fence last = enqueue(*take().taken);
  const auto watcher = make_waiters(1);
  own.watch(last.sequence(), *watcher[0]);
  std::vector<std::size_t> order;
  for (std::size_t i = 0; i != 2; ++i) {
    work_[i].on_complete = [&, i](bool) {
      own.for_each_submission([](detail::submission&, std::uint64_t) { return true; });  // this takes the lock
      order.push_back(i);
    };
  }
  EXPECT_FALSE(pool_.poll(last));
  device_.answer = [] { return true; };
  EXPECT_TRUE(pool_.poll(last));
  EXPECT_EQ(order, (std::vector<std::size_t>{0, 1}));
  EXPECT_EQ(watcher[0]->wakes, 1);
  EXPECT_TRUE(gate_.empty());
}

TEST_F(stream_pool, a_loss_spares_what_was_known_to_have_ended) {
  const fence first = enqueue(*take().taken);
  enqueue(*take().taken);
  std::vector<bool> lost;
  for (work& each : work_) each.on_complete = [&](bool struck) { lost.push_back(struck); };
  device_.answer = [] { return true; };
  EXPECT_TRUE(pool_.of(first).has_reached(first.sequence()));
  health_.declare({errc::device_lost, ""});
  pool_.poll_all();
  EXPECT_EQ(lost, (std::vector{false, true}));
}

TEST_F(stream_pool, a_full_stream_is_waited_for_only_until_the_job_that_was_oldest_at_the_look) {
  const fence first = enqueue(*take().taken);
  enqueue(*take().taken);
  EXPECT_EQ(take().room_after, first);

  // The first job is retired in the middle of the look, and its room goes to another.
  stream_slot& own = pool_.of(first);
  int queries = 0;
  device_.answer = [&] {
    if (++queries != 1) return queries == 2;
    own.poll(first.sequence());
    EXPECT_TRUE(own.try_take());
    enqueue(own);
    return false;
  };
  EXPECT_EQ(take().room_after, first);
}

TEST_F(stream_pool, queued_work_goes_behind_its_predecessor_and_otherwise_to_an_idle_stream) {
  const fence launched = enqueue(*take().taken);
  const fence first = enqueue(*take({}, false).taken);
  EXPECT_NE(first.slot(), launched.slot());
  detail::fence_set after_first;
  after_first.add(first);
  EXPECT_EQ(enqueue(*take(after_first, false).taken).slot(), first.slot());
  const fence unrelated = enqueue(*take({}, false).taken);
  EXPECT_TRUE(unrelated.slot() != first.slot() && unrelated.slot() != launched.slot());
  EXPECT_EQ(take(after_first, false).stall_in, &pool_.of(first).stalled);
}

/// Two wait for the one stream that can be borrowed. It is offered to both, and taken before either tries.
class two_offers : public stream_pool {
 protected:
  two_offers() {
    for (detail::stream_choice next; line_ == nullptr; line_ = next.stall_in) {
      next = take({}, false);
      if (next.taken != nullptr) stream_ = next.taken;
    }
    for (const auto& each : waiters_) pool_.stall(*each, *line_, false, true);
    pool_.give_back(*stream_);
    pool_.offer_all();
    EXPECT_EQ(wakes_of(waiters_), (std::vector{1, 1}));
    EXPECT_TRUE(stream_->try_take());
  }

  stream_slot* retry(std::size_t which, bool is_queued = true) {
    const detail::stream_choice tried = pool_.take(
        {.predecessors = {}, .came_from = line_, .queued = is_queued ? waiters_[which].get() : nullptr});
    if (tried.stall_in != nullptr) pool_.stall(*waiters_[which], *tried.stall_in, true, is_queued);
    return tried.taken;
  }

  const counting_waiters waiters_ = make_waiters(2);
  detail::retry_line* line_ = nullptr;
  stream_slot* stream_ = nullptr;
};

TEST_F(two_offers, queued_work_does_not_pass_an_earlier_one_that_found_nothing) {
  EXPECT_EQ(retry(0), nullptr);
  pool_.give_back(*stream_);
  EXPECT_EQ(retry(1), nullptr);
  EXPECT_EQ(retry(0), stream_);
  pool_.give_back(*stream_);
  EXPECT_EQ(retry(1), stream_);
}

TEST_F(two_offers, a_thread_keeps_its_offer) {
  EXPECT_EQ(retry(0), nullptr);
  pool_.give_back(*stream_);
  EXPECT_EQ(retry(1, false), stream_);
}

}  // namespace
}  // namespace tasuki::testing::stream_pool_test
