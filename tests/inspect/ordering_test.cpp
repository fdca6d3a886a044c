#include "backend/checking/ordering.hpp"

#include <random>
#include <set>

#include "inspect/findings.hpp"
#include "support/support.hpp"

namespace tasuki::testing::ordering_test {
namespace {

using detail::event_id;
using detail::stream_id;
constexpr auto race = check::finding::kind::race;

/// Keeps, for each stream, event and the host, the whole set of uses that it comes after.
class naive_checker {
 public:
  using known = std::set<std::size_t>;

  /// Whether the use conflicts with the last write of some byte, or a read since, that it does not come after.
  bool use(known& actor, std::size_t begin, std::size_t end, bool writes, bool on_device) {
    actor.insert(host.begin(), host.end());
    bool conflict = false;
    for (std::size_t i = begin; i != end; ++i) {
      for (const auto& [earlier, wrote] : bytes_.at(i))
        conflict |= (writes || wrote) && !actor.contains(earlier);
      if (!on_device) continue;
      if (writes) bytes_.at(i).clear();
      bytes_.at(i).emplace_back(uses_, writes);
    }
    actor.insert(uses_++);
    return conflict;
  }

  std::array<known, 3> streams;
  std::array<known, 3> events;
  known host;

 private:
  std::array<std::vector<std::pair<std::size_t, bool>>, 16> bytes_;
  std::size_t uses_ = 0;
};

TEST(ordering_checker, agrees_with_a_naive_one_on_random_calls) {
  const auto who = std::make_shared<const std::string>("somebody");
  std::array<char, 16> memory{};
  std::array<int, 2> verdicts{};
  for (unsigned seed = 0; seed != 40; ++seed) {
    const findings found;
    std::mt19937 random(seed);
    detail::ordering checker;
    naive_checker model;
    for (int step = 0; step != 120; ++step) {
      const std::size_t s = random() % 3;
      const std::size_t e = random() % 3;
      auto* const stream = reinterpret_cast<stream_id>(&model.streams.at(s));
      auto* const event = reinterpret_cast<event_id>(&model.events.at(e));
      const std::size_t begin = random() % memory.size();
      const std::size_t end = begin + 1 + (random() % std::min<std::size_t>(memory.size() - begin, 5));
      const detail::memory_use use{&memory.at(begin), end - begin, random() % 3 == 0, who};
      const int before = found.count();
      bool expected = false;
      const auto choice = random() % 8;
      if (choice < 2) {
        checker.record(event, stream);
        model.streams.at(s).insert(model.host.begin(), model.host.end());
        model.events.at(e) = model.streams.at(s);
      } else if (choice < 4) {
        checker.follow(stream, checker.clock_of(event));
        model.streams.at(s).insert(model.events.at(e).begin(), model.events.at(e).end());
      } else if (choice == 4) {
        checker.observe(checker.clock_of(event));
        model.host.insert(model.events.at(e).begin(), model.events.at(e).end());
      } else if (choice == 5) {
        checker.open(&memory, use);
        checker.close(&memory);
        expected = model.use(model.host, begin, end, use.writes, false);
      } else {
        checker.enqueue(stream, use);
        expected = model.use(model.streams.at(s), begin, end, use.writes, true);
      }
      ASSERT_EQ(found.count() - before, expected ? 1 : 0) << "seed " << seed << ", step " << step;
      if (choice >= 5) ++verdicts.at(expected ? 1 : 0);
    }
  }
  EXPECT_GT(std::min(verdicts[0], verdicts[1]), 300);
}

class undeclared_use : public ::testing::Test {
 protected:
  /// Keeps the buffer's span from a job that is still running.
  words leak(const buffer<word>& from, const gate& pause) {
    words kept;
    owner_ = rt_.with(writes(from)).name("owner").launch([&](stream s, words all) {
      pause.hold(s);
      kept = all;
    });
    return kept;
  }

  /// Only says that it touches the memory, so that the test itself has no race.
  void intrude(const_words memory, const std::vector<job>& after = {}) {
    std::jthread([&] {
      auto call = rt_.with().name("intruder");
      for (const job& each : after) call.after(each);
      call.launch([&](stream) { check::touches(memory); });
    }).join();
  }

  findings found_;
  test_runtime rt_{checked};
  job owner_;
};

TEST_F(undeclared_use, beside_a_job_is_a_race_that_names_both_sides) {
  const auto data = rt_.make_buffer<word>(64, {.name = "data"});
  const gate pause;
  const words kept = leak(data, pause);
  intrude(kept);
  for (const char* part :
       {"\"intruder\"", "reads 256 bytes", "the write by", "\"owner\"", "\"data\"", "ordering_test.cpp:"}) {
    EXPECT_TRUE(contains(found_.first(race), part));
  }
}

TEST_F(undeclared_use, is_no_race_when_an_event_orders_it) {
  const auto data = rt_.make_buffer<word>(64);
  const gate pause;
  const words kept = leak(data, pause);
  intrude(kept, {owner_});
  EXPECT_EQ(found_.count(), 0);
  pause.open();
  rt_.shutdown();
}

TEST_F(undeclared_use, by_a_host_job_is_a_race_too) {
  const auto data = rt_.make_buffer<word>(64, {.placement = placement::mapped});
  const gate pause;
  const words kept = leak(data, pause);
  rt_.with()
      .name("intruder")
      .on_host([&] {
        rt_.with().launch(nothing);
        check::touches(kept);
      })
      .wait();
  EXPECT_TRUE(contains(found_.first(race), "\"intruder\""));
  EXPECT_TRUE(contains(found_.first(race), "\"owner\""));
}

TEST_F(undeclared_use, beside_a_lease_is_a_race) {
  const auto data = rt_.make_buffer<word>(64, {.placement = placement::mapped});
  const words kept = leak(data, gate());
  const auto lease = data.host_write();
  intrude(kept);
  EXPECT_TRUE(contains(found_.first(race), "lease at"));
  EXPECT_TRUE(contains(found_.first(race), "still going on"));
}

TEST_F(undeclared_use, of_freed_memory_is_a_race_with_the_pool) {
  const words kept = leak(rt_.make_buffer<word>(64), gate());
  owner_.wait();
  intrude(kept);
  EXPECT_TRUE(contains(found_.first(race), "the pool"));
}

TEST_F(undeclared_use, that_outlasts_its_buffer_is_a_race_with_the_pool) {
  auto data = rt_.make_buffer<word>(64);
  const words kept = leak(data, gate());
  owner_.wait();
  const gate pause;
  rt_.with().name("straggler").launch([&](stream s) {
    pause.hold(s);
    check::touches(kept);
  });
  EXPECT_EQ(found_.count(), 0);
  data = {};
  EXPECT_TRUE(contains(found_.first(race), "the pool, taking the memory back"));
  EXPECT_TRUE(contains(found_.first(race), "\"straggler\""));
}

TEST(checked_library, keeps_a_dropped_buffer_for_a_copy_that_outlasts_its_job) {
  const findings found;
  test_runtime rt(checked);
  for (int round = 0; round != 20; ++round) {  // the completion thread may happen to see both end at once
    auto data = rt.make_buffer<word>(64);
    const gate pause;
    const job writer = rt.with(writes(data)).launch(pause.body());
    EXPECT_FALSE(rt.with(reads(std::exchange(data, {}))).try_lease());
    pause.open();
    writer.wait();
  }
  EXPECT_EQ(found.count(), 0) << found.first(race);
}

}  // namespace
}  // namespace tasuki::testing::ordering_test
