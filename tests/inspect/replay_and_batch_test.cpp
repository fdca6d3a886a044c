// The ordering checker on batched and replayed jobs.

#include "backend/checking/ordering.hpp"
#include "inspect/findings.hpp"
#include "support/batches.hpp"

namespace tasuki::testing::replay_and_batch_test {
namespace {

constexpr auto race = check::finding::kind::race;

TEST(checked_batch, may_share_reads_but_no_write) {
  const findings found;
  detail::ordering uses;
  std::array<word, 8> memory{};
  const auto by = [&](std::size_t job, std::size_t first, std::size_t count, bool writes) {
    const auto who = std::make_shared<const std::string>("job " + std::to_string(job));
    return std::pair<const void*, detail::memory_use>(&memory.at(job),
                                                      {&memory.at(first), count * 4, writes, who});
  };
  uses.expect_apart(
      {by(0, 0, 4, false), by(1, 0, 4, false), by(1, 4, 2, true), by(1, 5, 1, false), by(2, 6, 2, true)});
  EXPECT_EQ(found.count(), 0);
  uses.expect_apart({by(2, 7, 1, true), by(1, 1, 1, false), by(0, 0, 8, false)});
  for (const char* part : {"job 0", "job 2", "same batch"}) EXPECT_TRUE(contains(found.first(race), part));
}

TEST(checked_batch, counts_each_of_its_jobs_uses) {
  const findings found;
  test_runtime rt(checked);
  const gate running;
  words kept;
  const mixer mixing(rt, exactly(2), [&](stream s, batch<mix_job> jobs) {
    kept = jobs[1].to;
    running.hold(s);
  });
  const auto data = make_buffers(rt, 2);
  for (const auto& each : data) mixing.on(each).name("member").submit(mixing.kind(word{1}));
  ASSERT_TRUE(eventually([&] { return rt.stats().jobs_in_flight == 2; }));
  EXPECT_EQ(found.count(), 0);
  rt.with().launch([&](stream) { check::touches(kept); });
  EXPECT_TRUE(contains(found.first(race), "race"));
}

TEST(checked_graph, declares_at_each_replay_what_its_capture_touched) {
  const findings found;
  test_runtime rt(checked);
  const graph sneaky(rt, [](stream, words unnamed) { check::touches(unnamed); });
  const auto data = rt.make_buffer<word>(8, {.name = "data", .placement = placement::mapped});
  words kept;
  rt.with(writes(data)).launch([&](stream, words all) { kept = all; });
  rt.with().launch(sneaky(kept)).wait();
  EXPECT_EQ(found.count(), 0);
  const auto held = data.host_read();
  rt.with().launch(sneaky(kept)).wait();
  EXPECT_EQ(rt.stats().graph_replays, 1U);
  EXPECT_TRUE(contains(found.first(race), "\"data\""));
}

}  // namespace
}  // namespace tasuki::testing::replay_and_batch_test
