// The queue of one buffer against a list that is searched afresh for every question.

#include "order/resource.hpp"

#include <algorithm>
#include <list>
#include <random>

#include "support/support.hpp"

namespace tasuki::testing::resource_test {
namespace {

using namespace detail;  // NOLINT(google-build-using-namespace)

class caller final : public waiter {
 public:
  caller(resource& target, access_mode mode) : used_{{0, 1}, mode} {
    claims[0].owner = this;
    claims[0].target = &target;
    claims[0].accesses = {&used_, 1};
    claims[0].ungranted = &ungranted_;
    claims[0].exclusive = mode != access_mode::read;
    resumed = resource::place<claim>(claims, true) == resource::placed::granted;
  }

  void wake() noexcept override { EXPECT_FALSE(std::exchange(resumed, true)); }

  void end(bool failed) {
    if (claims[0].exclusive && failed) used_.outcome = effect::mark;
    if (used_.mode == access_mode::overwrite && !failed && claims[0].granted) used_.outcome = effect::clear;
    wake_set ready;
    claims[0].target->release(claims[0], {.cause = std::make_shared<failure>(errc::job_failed, "")}, ready);
    ended = true;
    wake_all(ready);
  }

  [[nodiscard]] const buffer_access& used() const { return used_; }

  std::array<claim, 1> claims;
  bool ended = false;
  bool resumed = false;

 private:
  buffer_access used_;
  atomic<std::uint32_t> ungranted_{0};
};

using history = std::vector<boost::intrusive_ptr<caller>>;

void expect_as_modelled(const history& calls) {
  bool marked = false;
  bool any_open = false;
  bool write_open = false;
  for (const auto& each : calls) {
    const claim& own = each->claims[0];
    if (!each->ended) {
      ASSERT_EQ(own.granted, own.exclusive ? !any_open : !write_open);
      ASSERT_EQ(each->resumed, own.granted);
      const bool inherits = own.granted && marked && each->used().mode != access_mode::overwrite;
      ASSERT_EQ(own.inherited != nullptr, inherits);
      any_open = true;
      write_open = write_open || own.exclusive;
    } else if (each->used().outcome != effect::none) {
      marked = each->used().outcome == effect::mark;
    }
  }
}

TEST(resource, grants_and_marks_as_if_calls_ran_one_at_a_time) {
  for (unsigned seed = 0; seed != 50; ++seed) {
    std::mt19937 random(seed);
    resource order;
    history calls;
    history open;
    for (int step = 0; step < 150 || !open.empty(); ++step) {
      if (step < 150 && (open.empty() || random() % 2 == 0)) {
        const auto& added = calls.emplace_back(new caller(order, static_cast<access_mode>(random() % 5 % 3)));
        open.push_back(added);
      } else {
        const auto victim = open.begin() + static_cast<std::ptrdiff_t>(random() % open.size());
        (*victim)->end(random() % 4 == 0);
        open.erase(victim);
      }
      ASSERT_NO_FATAL_FAILURE(expect_as_modelled(calls)) << "seed " << seed << ", step " << step;
    }
  }
}

}  // namespace
}  // namespace tasuki::testing::resource_test
