#include "memory/memory_queue.hpp"

#include <deque>
#include <numeric>

#include "support/counting_waiter.hpp"
#include "support/support.hpp"

namespace tasuki::testing::memory_queue_test {
namespace {

constexpr std::size_t unit = 4096;

/// Four units of device memory, which dropped buffers fill.
class memory_queue : public ::testing::Test {
 protected:
  struct asker {
    detail::storage* data;
    bool waits_its_turn;
    boost::intrusive_ptr<counting_waiter> waiter{new counting_waiter};
    detail::memory_queue::ticket place{};
  };

  memory_queue() {
    for (int i = 0; i != 4; ++i) {
      EXPECT_TRUE(attempt(askers_.emplace_back(&dropped_.emplace_back(heap_, placement::device, unit), false)));
      dropped_.back().set_returning();
    }
    askers_.clear();
  }

  ~memory_queue() override {
    for (asker& each : askers_) queue_.leave(each.place);
  }

  bool attempt(asker& who) {
    using enum detail::memory_queue::manner;
    return queue_.provide(*who.waiter, who.place, detail::memory_needs::at_birth(*who.data),
                          who.waits_its_turn ? in_turn : any_time) == detail::heap::outlook::fits;
  }

  detail::storage* buffer_of(std::size_t units) {
    return &wanted_.emplace_back(heap_, placement::device, units * unit);
  }

  asker& wait_for(detail::storage* data, bool waits_its_turn = false) {
    asker& added = askers_.emplace_back(data, waits_its_turn);
    EXPECT_FALSE(attempt(added));
    return added;
  }

  [[nodiscard]] std::vector<int> wakes() const {
    std::vector<int> all;
    all.reserve(askers_.size());
    for (const asker& each : askers_) all.push_back(each.waiter->wakes);
    return all;
  }

  std::unique_ptr<detail::backend> device_ = detail::make_cpu_backend(0);
  detail::memory_queue queue_{heap_, [] {}};
  detail::timer never_started_;
  detail::heap heap_{*device_,
                     {.max_device_bytes = 4 * unit},
                     never_started_,
                     {[this] { queue_.serve(); }, [] { return true; }}};
  std::deque<detail::storage> dropped_;
  std::deque<detail::storage> wanted_;
  std::deque<asker> askers_;
};

TEST_F(memory_queue, wakes_no_more_than_fit_however_many_wait) {
  for (int i = 0; i != 1000; ++i) wait_for(buffer_of(1));
  dropped_.pop_back();
  dropped_.pop_back();
  const std::vector<int> woken = wakes();
  EXPECT_EQ(std::reduce(woken.begin(), woken.end()), 2);
  EXPECT_TRUE(woken[0] == 1 && woken[1] == 1);
}

TEST_F(memory_queue, only_one_that_others_may_wait_for_passes_a_larger_one) {
  wait_for(buffer_of(3), true);
  wait_for(buffer_of(1), true);
  wait_for(buffer_of(1));
  dropped_.pop_back();
  dropped_.pop_back();
  EXPECT_EQ(wakes(), (std::vector{0, 0, 1}));
  EXPECT_FALSE(attempt(askers_[1]));
}

TEST_F(memory_queue, wakes_those_whose_buffer_another_has_allocated) {
  detail::storage* const shared = buffer_of(1);
  for (int i = 0; i != 3; ++i) wait_for(shared);
  dropped_.pop_back();
  EXPECT_EQ(wakes(), (std::vector{1, 0, 0}));
  EXPECT_TRUE(attempt(askers_[0]));
  EXPECT_EQ(wakes(), (std::vector{1, 1, 1}));
}

TEST_F(memory_queue, wakes_one_whose_need_has_become_hopeless) {
  wait_for(buffer_of(4));
  wait_for(buffer_of(1));
  dropped_.pop_back();
  EXPECT_TRUE(attempt(askers_[1]));
  EXPECT_EQ(wakes(), (std::vector{1, 1}));
  EXPECT_THROW(attempt(askers_[0]), detail::failure);
}

}  // namespace
}  // namespace tasuki::testing::memory_queue_test
