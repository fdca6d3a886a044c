#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <set>

#include "backend/checking/jitter.hpp"
#include "inspect/findings.hpp"
#include "support/support.hpp"

namespace tasuki::testing::checking_test {
namespace {

using kind = check::finding::kind;
constexpr word pattern = 0xdadadada;

/// So that the compiler neither drops the access nor moves the test's next look at the findings before it.
void poke(const word* address) {
  *const_cast<volatile word*>(address) = 1;
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

class guarded_placement : public ::testing::TestWithParam<placement> {
 protected:
  findings found_;
  test_runtime rt_{checked};
  buffer<word> data_ = rt_.make_buffer<word>(3000, {.name = "data", .placement = GetParam()});
};

TEST_P(guarded_placement, a_pointer_kept_past_its_lease_is_trapped) {
  const word* const kept = data_.host_write().begin();
  const std::string lease_line = "checking_test.cpp:" + std::to_string(__LINE__ - 1);
  const gate pause;
  rt_.with(reads(data_)).name("consumer").launch(pause.body());
  ASSERT_TRUE(pause.reached());
  poke(kept + 2999);
  for (const std::string& part : {std::string("\"data\""), lease_line, std::string("\"consumer\"")}) {
    EXPECT_TRUE(contains(found_.first(kind::bad_pointer), part));
  }
}

TEST_P(guarded_placement, a_stale_pointer_is_trapped_even_while_another_lease_is_held) {
  const word* const kept = data_.slice(100, 10).host_write().begin();
  const auto current = data_.host_write();
  current[100] = 5;
  EXPECT_EQ(found_.count(), 0);
  poke(kept);
  EXPECT_TRUE(contains(found_.first(kind::bad_pointer), "after the end"));
}

TEST_P(guarded_placement, a_span_kept_past_a_host_job_is_trapped) {
  std::span<word> kept;
  rt_.with(writes(data_)).name("keeper").on_host([&](std::span<word> all) { kept = all; }).wait();
  poke(kept.data());
  EXPECT_TRUE(contains(found_.first(kind::bad_pointer), "\"keeper\""));
}

TEST_P(guarded_placement, a_write_through_a_read_lease_is_trapped) {
  const auto lease = data_.host_read();
  EXPECT_EQ(lease[5], 0U);
  EXPECT_EQ(found_.count(), 0);
  poke(lease.data());
  EXPECT_TRUE(contains(found_.first(kind::bad_pointer), "from the read by"));
}

TEST_P(guarded_placement, what_is_overwritten_starts_as_a_pattern) {
  assign(data_, 1);
  static_cast<void>(data_.slice(0, 1000).host_overwrite());
  rt_.with(overwrites(data_.slice(1000, 1000))).launch(nothing);
  rt_.with(overwrites(data_.slice(2000, 1000)), reads(data_.slice(2000, 1000))).launch(nothing);
  EXPECT_TRUE(all_equal(data_.slice(0, 2000), pattern));
  EXPECT_TRUE(all_equal(data_.slice(2000, 1000), 1));
  EXPECT_EQ(found_.count(), 0);
}

TEST_P(guarded_placement, what_is_freed_becomes_a_pattern) {
  const auto seen = rt_.make_buffer<word>(3000, {.placement = placement::mapped});
  const_words kept;
  rt_.with(writes(data_)).launch([&](stream, words all) { kept = all; }).wait();
  data_ = {};
  // An allocation waits for the filling, and one this large cannot take the freed block.
  const auto large = rt_.make_buffer<word>(1 << 20, {.placement = placement::device});
  rt_.with(writes(seen)).launch([&](stream s, words to) { copy(s, to, kept); });
  EXPECT_TRUE(all_equal(seen, pattern));
}

INSTANTIATE_TEST_SUITE_P(checking, guarded_placement,
                         ::testing::Values(placement::mirrored, placement::device, placement::mapped),
                         placement_name);

TEST(checking, a_reentrant_read_is_reported_with_no_writer_in_sight) {
  const findings found;
  test_runtime rt(checked);
  const auto data = rt.make_buffer<word>(8, {.name = "data"});
  auto held = data.host_read();
  std::jthread([&] { EXPECT_TRUE(all_equal(data, 0)); }).join();
  EXPECT_TRUE(rt.with(reads(data)).try_submit(nothing));
  EXPECT_EQ(found.count(), 0);
  rt.with(reads(data)).launch(nothing);
  EXPECT_TRUE(contains(found.first(kind::reentrant_read), "\"data\""));
  held.detach();
  EXPECT_TRUE(all_equal(data, 0));
  EXPECT_EQ(found.count(), 1);
  rt.with(reads(data)).on_host([&](std::span<const word>) { static_cast<void>(data.host_read()); }).wait();
  EXPECT_EQ(found.count(), 2);
}

// NOLINTBEGIN(concurrency-mt-unsafe): no other thread runs when these set the environment

TEST(checking, needs_only_the_environment_and_then_prints_and_aborts) {
  const auto program = [] {
    setenv("TASUKI_CHECK", "1", 1);
    runtime rt({.max_streams = 1});
    const word* const kept = rt.make_buffer<word>(8, {.name = "data"}).host_write().begin();
    poke(kept);
  };
  EXPECT_EXIT(program(), ::testing::KilledBySignal(SIGABRT), "tasuki: check failed: bad pointer.*\"data\"");
}

TEST(checking, refuses_a_setting_that_it_cannot_read) {
  TASUKI_EXPECT_IN_CHILD([] {
    setenv("TASUKI_CHECK", "yes", 1);
    EXPECT_TRUE(contains(text_of([] { const runtime rt; }), "TASUKI_CHECK is \"yes\""));
    setenv("TASUKI_SEED", "-1", 1);
    EXPECT_TRUE(contains(text_of([] { const runtime rt; }), "TASUKI_SEED is \"-1\""));
  });
}

TEST(checking, is_off_unless_asked_for) {
  TASUKI_EXPECT_IN_CHILD([] {
    unsetenv("TASUKI_CHECK");
    unsetenv("TASUKI_SEED");
    const auto handler = [] {
      struct sigaction now{};
      sigaction(SIGSEGV, nullptr, &now);
      return now.sa_handler;
    };
    const auto before = handler();
    runtime rt({.max_streams = 1});
    EXPECT_EQ(handler(), before);
    EXPECT_EQ(code_of([&] { check::lose_device(rt); }), errc::unsupported);
  });
}

// NOLINTEND(concurrency-mt-unsafe)

TEST(checking, passes_other_faults_to_the_applications_handler) {
  const auto program = [] {
    static_cast<void>(std::signal(SIGSEGV, [](int) { _exit(42); }));
    const runtime rt(checked);
    poke(static_cast<word*>(mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)));
  };
  EXPECT_EXIT(program(), ::testing::ExitedWithCode(42), "");
}

TEST(checking, lets_a_one_shot_handler_end_in_the_default_action) {
  const auto program = [] {
    struct sigaction once{};
    once.sa_handler = [](int) {};
    once.sa_flags = static_cast<int>(SA_RESETHAND);
    sigaction(SIGSEGV, &once, nullptr);
    const runtime rt(checked);
    alarm(20);
    poke(static_cast<word*>(mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)));
  };
  EXPECT_EXIT(program(), ::testing::KilledBySignal(SIGSEGV), "");
}

TEST(jitter, follows_its_seed_and_releases_stalled_streams_in_shuffled_orders) {
  std::array<char, 4> streams{};
  const auto delays = [&](std::uint64_t seed) {
    detail::jitter source(seed);
    std::vector<std::chrono::nanoseconds> all;
    for (std::size_t i = 0; i != 20'000; ++i) {
      const detail::time_point now(2ms * static_cast<int>(1 + (i / 8)));
      all.push_back(source.for_stream(reinterpret_cast<detail::stream_id>(&streams.at(i % 4)), now));
    }
    return all;
  };
  const auto first = delays(1);
  EXPECT_EQ(first, delays(1));
  EXPECT_NE(first, delays(2));
  std::set<std::vector<std::chrono::nanoseconds>> orders;
  for (auto at = first.begin(); at + 4 != first.end(); ++at) {
    if (std::all_of(at, at + 4, [](auto each) { return each >= 400us; })) orders.emplace(at, at + 4);
  }
  EXPECT_GT(orders.size(), 8U);
}

}  // namespace
}  // namespace tasuki::testing::checking_test
