// The order on one buffer against a model of each byte, which is worked out afresh for every question.

#include "order/resource.hpp"

#include <algorithm>
#include <array>
#include <random>

#include "support/support.hpp"

namespace tasuki::testing::resource_test {
namespace {

using namespace detail;  // NOLINT(google-build-using-namespace)

constexpr std::size_t bytes = 12;
constexpr auto never_done = [](fence) { return false; };

/// One claim, of one access or two that overlap.
class caller final : public waiter {
 public:
  caller(resource& target, std::mt19937& random, bool slices) {
    const auto any_mode = [&] { return static_cast<access_mode>(random() % 5 % 3); };
    const auto from = [&](std::size_t begin) {
      return byte_range{begin, begin + (random() % (bytes - begin + 1))};
    };
    used.push_back({slices && random() % 4 != 0 ? from(random() % bytes) : byte_range{0, bytes}, any_mode()});
    if (const byte_range first = used[0].range; slices && !first.empty() && random() % 3 == 0) {
      const byte_range second = from(first.begin + (random() % first.size()));
      if (!second.empty()) used.push_back({second, any_mode()});
    }
    own().owner = this;
    own().target = &target;
    own().ungranted = &ungranted_;
    for (buffer_access& each : used) own().add(each, bytes);
    resumed = resource::place<claim>(claims_, true) == resource::placed::granted;
  }

  void wake() noexcept override { EXPECT_FALSE(std::exchange(resumed, true)); }

  /// Each call's work is on a stream of its own, so that no fence stands for another.
  void end(bool failed, std::size_t slot) {
    if (failed) cause = std::make_shared<failure>(errc::job_failed, "");
    for (buffer_access& each : used) {
      if (each.writes() && failed) each.outcome = effect::mark;
      if (each.mode == access_mode::overwrite && !failed && is_granted()) each.outcome = effect::clear;
    }
    if (is_granted()) left = {slot, 1};
    wake_set ready;
    own().target->release(own(), {is_granted(), left, cause}, ready);
    ended = true;
    wake_all(ready);
  }

  claim& own() { return claims_[0]; }
  bool is_granted() { return own().blocker == nullptr; }

  std::vector<buffer_access> used;
  failure_ptr cause;
  fence left;
  bool ended = false;
  bool resumed = false;

 private:
  std::array<claim, 1> claims_;
  atomic<std::uint32_t> ungranted_{0};
};

/// What the calls so far have done to one byte.
struct byte_model {
  bool read_open = false;
  bool write_open = false;
  failure_ptr mark;
  fence last_write;
  fence_set reads;
  fence_set all_writes;
  fence_set all_reads;
};
using model = std::array<byte_model, bytes>;

template <class Visit>
void for_each_byte(const caller& call, model& all, Visit visit) {
  for (const buffer_access& each : call.used) {
    for (std::size_t at = each.range.begin; at != each.range.end; ++at) visit(each, all[at]);
  }
}

bool includes(const fence_set& all, const fence_set& some) {
  return std::ranges::all_of(some, [&](fence each) { return std::ranges::count(all, each) == 1; });
}

void expect_as_modelled(caller& open, model& before) {
  bool must_wait = false;
  std::vector<failure_ptr> marks;
  fence_set needed;
  fence_set allowed;
  for_each_byte(open, before, [&](const buffer_access& used, const byte_model& byte) {
    must_wait = must_wait || byte.write_open || (used.writes() && byte.read_open);
    if (byte.mark && used.mode != access_mode::overwrite) marks.push_back(byte.mark);
    needed.add(byte.last_write);
    allowed.add(byte.all_writes);
    if (used.writes()) needed.add(byte.reads);
    if (used.writes()) allowed.add(byte.all_reads);
  });
  ASSERT_EQ(open.is_granted(), !must_wait);
  ASSERT_EQ(open.resumed, !must_wait);
  if (must_wait) return;
  ASSERT_EQ(open.own().inherited, marks.empty() ? nullptr : marks.front());
  fence_set followed;
  open.own().target->add_predecessors(open.own(), followed, never_done);
  ASSERT_TRUE(includes(followed, needed));
  ASSERT_TRUE(includes(allowed, followed));
}

void take_in(const caller& call, model& all) {
  for_each_byte(call, all, [&](const buffer_access& used, byte_model& byte) {
    if (!call.ended) (used.writes() ? byte.write_open : byte.read_open) = true;
    if (used.outcome == effect::clear) byte.mark = nullptr;
    (used.writes() ? byte.all_writes : byte.all_reads).add(call.left);
    if (!used.writes()) byte.reads.add(call.left);
    if (!used.writes() || !call.left) return;
    byte.last_write = call.left;
    byte.reads.clear();
  });
  for_each_byte(call, all, [&](const buffer_access& used, byte_model& byte) {
    if (used.outcome == effect::mark && !byte.mark) byte.mark = call.cause;
  });
}

void run_calls(unsigned seed, bool slices) {
  constexpr std::size_t steps = 100;
  std::mt19937 random(seed);
  resource order;
  std::vector<boost::intrusive_ptr<caller>> calls;
  std::vector<caller*> open;
  for (std::size_t step = 0; step < steps || !open.empty(); ++step) {
    if (step < steps && (open.empty() || random() % 2 == 0)) {
      open.push_back(calls.emplace_back(new caller(order, random, slices)).get());
    } else {
      const auto victim = open.begin() + static_cast<std::ptrdiff_t>(random() % open.size());
      (*victim)->end(random() % 4 == 0, step);
      open.erase(victim);
    }
    model all;
    for (const auto& each : calls) {
      if (!each->ended) {
        ASSERT_NO_FATAL_FAILURE(expect_as_modelled(*each, all)) << "seed " << seed << ", step " << step;
      }
      take_in(*each, all);
    }
  }
}

TEST(resource, grants_marks_and_fences_whole_claims_as_if_calls_ran_one_at_a_time) {
  for (unsigned seed = 0; seed != 10; ++seed) ASSERT_NO_FATAL_FAILURE(run_calls(seed, false));
}

TEST(resource, does_the_same_for_each_byte_of_any_ranges) {
  for (unsigned seed = 0; seed != 60; ++seed) ASSERT_NO_FATAL_FAILURE(run_calls(seed, true));
}

}  // namespace
}  // namespace tasuki::testing::resource_test
