// The queue of one buffer against a list that is searched afresh for every question.

#include "order/resource.hpp"

#include <algorithm>
#include <list>
#include <random>

#include "support/support.hpp"

namespace tasuki::testing::resource_test {
namespace {

using namespace detail;  // NOLINT(google-build-using-namespace)

class caller final : public party {
 public:
  caller(resource& target, access_mode mode) : used_{{0, 1}, mode} {
    claims[0].owner = this;
    claims[0].target = &target;
    claims[0].uses = {&used_, 1};
    claims[0].exclusive = mode != access_mode::read;
  }

  void place(bool tries_reserving) {
    reserved = tries_reserving && claims[0].target->try_reserve(claims[0].exclusive);
    if (reserved) claims[0].target->place_reserved(claims[0]);
    resumed = reserved || resource::place(claims, true) == resource::placed::granted || unblock();
  }

  void end(bool failed, ready_parties& ready) {
    if (claims[0].exclusive && failed) used_.outcome = effect::mark;
    if (used_.mode == access_mode::overwrite && !failed && claims[0].granted) used_.outcome = effect::clear;
    if (reserved && !failed) {
      claims[0].target->release_reserved(claims[0], {}, ready);
    } else {
      claims[0].target->release(claims[0], {.cause = std::make_shared<failure>(errc::job_failed, "")}, ready);
    }
    ended = true;
  }

  [[nodiscard]] const use& used() const { return used_; }

  std::array<claim, 1> claims;
  bool reserved = false;
  bool ended = false;
  bool resumed = false;

 private:
  use used_;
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
  int reservations = 0;
  for (unsigned seed = 0; seed != 50; ++seed) {
    std::mt19937 random(seed);
    resource order;
    history calls;
    history open;
    for (int step = 0; step < 150 || !open.empty(); ++step) {
      if (step < 150 && (open.empty() || random() % 2 == 0)) {
        const auto& added = calls.emplace_back(new caller(order, static_cast<access_mode>(random() % 5 % 3)));
        added->place(random() % 2 == 0);
        reservations += added->reserved ? 1 : 0;
        open.push_back(added);
      } else {
        ready_parties ready;
        const auto victim = open.begin() + static_cast<std::ptrdiff_t>(random() % open.size());
        (*victim)->end(random() % 4 == 0, ready);
        open.erase(victim);
        for (const auto& each : ready) EXPECT_FALSE(std::exchange(static_cast<caller&>(*each).resumed, true));
      }
      ASSERT_NO_FATAL_FAILURE(expect_as_modelled(calls)) << "seed " << seed << ", step " << step;
    }
  }
  EXPECT_GT(reservations, 50);
}

}  // namespace
}  // namespace tasuki::testing::resource_test
