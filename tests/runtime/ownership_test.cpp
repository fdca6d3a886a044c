// The table in buffer.hpp, a cell at a time: hold one access, show that the other waits or does not, then let
// go.

#include <algorithm>
#include <future>
#include <tuple>

#include "support/support.hpp"

namespace tasuki::testing::ownership_test {
namespace {

enum class turn : std::uint8_t {
  host_read,
  host_write,
  host_overwrite,
  device_read,
  device_write,
  device_overwrite
};

bool on_host(turn of) { return of <= turn::host_overwrite; }
bool only_reads(turn of) { return of == turn::host_read || of == turn::device_read; }
bool discards(turn of) { return of == turn::host_overwrite || of == turn::device_overwrite; }

constexpr std::size_t length = 3000;
constexpr word initial = 1;

word after(turn of, word before, word amount) {
  if (only_reads(of)) return before;
  return discards(of) ? amount : before + amount;
}

/// Takes a turn on `data`, on a thread of its own. While it has the turn it waits at `pause`, if there is one.
/// Then it notes what it sees, unless it overwrites, and makes its change.
class actor {
 public:
  actor(runtime& rt, const buffer<word>& data, turn wanted, word amount, const gate* pause)
      : seen_(rt.make_buffer<word>(length, {.placement = placement::mapped})),
        thread_([this, &rt, data, wanted, amount, pause] {
          if (on_host(wanted)) {
            act_on_host(data, wanted, amount, pause);
          } else {
            job_ = act_on_device(rt, data, wanted, amount, pause);
          }
          returned_ = true;
          alive_.hold_this_thread();  // keeps its stream from the next thread
        }) {}
  actor(const actor&) = delete;
  actor& operator=(const actor&) = delete;
  ~actor() { alive_.open(); }

  [[nodiscard]] bool returned() const { return returned_.load(); }
  [[nodiscard]] bool ended() const { return returned() && (!job_ || job_.done()); }
  [[nodiscard]] const buffer<word>& seen() const { return seen_; }
  [[nodiscard]] const job& device_job() const { return job_; }

 private:
  void act_on_host(const buffer<word>& data, turn wanted, word amount, const gate* pause) {
    const auto look = [&](const auto& lease) {
      if (pause != nullptr) pause->hold_this_thread();
      const auto notes = seen_.host_write();
      if (!discards(wanted)) std::ranges::copy(lease, notes.begin());
    };
    if (only_reads(wanted)) return look(data.host_read());
    const auto lease = discards(wanted) ? data.host_overwrite() : data.host_write();
    look(lease);
    for (word& each : lease) each = after(wanted, each, amount);
  }

  job act_on_device(runtime& rt, const buffer<word>& data, turn wanted, word amount, const gate* pause) {
    const auto body = [&](stream s, auto elements, words notes) {
      if (pause != nullptr) pause->hold(s);
      if (!discards(wanted)) copy(s, notes, elements);
      if constexpr (std::is_same_v<decltype(elements), words>)
        (discards(wanted) ? fill : add)(s, elements, amount);
    };
    if (only_reads(wanted)) return rt.with(reads(data), writes(seen_)).launch(body);
    return rt.with(discards(wanted) ? overwrites(data) : writes(data), writes(seen_)).launch(body);
  }

  buffer<word> seen_;
  job job_;
  std::atomic<bool> returned_{false};
  gate alive_;
  std::jthread thread_;
};

class ownership : public ::testing::TestWithParam<std::tuple<placement, turn, turn>> {};

TEST_P(ownership, cell) {
  const auto [where, held, requested] = GetParam();
  test_runtime rt({.max_streams = 6, .max_jobs_per_stream = 8});
  const auto data = rt.make_buffer<word>(length, {.placement = where});
  assign(data, initial);

  std::optional<actor> first;
  std::optional<actor> second;
  const gate pause;
  first.emplace(rt, data, held, 10, &pause);
  ASSERT_TRUE(pause.reached());
  ASSERT_TRUE(on_host(held) || eventually([&] { return first->returned(); }));
  second.emplace(rt, data, requested, 100, nullptr);

  if (only_reads(held) && only_reads(requested)) {
    EXPECT_TRUE(eventually([&] { return second->ended(); })) << "reads must overlap";
  } else if (on_host(held) || on_host(requested)) {
    EXPECT_TRUE(blocked_threads(rt, 1));
    EXPECT_FALSE(second->returned());
  } else {
    ASSERT_TRUE(eventually([&] { return second->returned(); }))
        << "one stream follows another with no host wait";
    EXPECT_FALSE(second->device_job().wait_for(5ms));
  }
  EXPECT_FALSE(first->ended());

  pause.open();
  ASSERT_TRUE(eventually([&] { return first->ended() && second->ended(); }));
  const word between = after(held, initial, 10);
  EXPECT_TRUE(all_equal(first->seen(), discards(held) ? 0 : initial));
  EXPECT_TRUE(all_equal(second->seen(), discards(requested) ? 0 : between));
  EXPECT_TRUE(all_equal(data, after(requested, between, 100)));
}

std::string cell_name(const ::testing::TestParamInfo<ownership::ParamType>& cell) {
  constexpr std::array turns{"host_read",   "host_write",   "host_overwrite",
                             "device_read", "device_write", "device_overwrite"};
  const auto [where, held, requested] = cell.param;
  return placement_name({where, 0}) + '_' + turns.at(static_cast<std::size_t>(held)) + "_then_" +
         turns.at(static_cast<std::size_t>(requested));
}

auto all_turns() {
  return ::testing::Values(turn::host_read, turn::host_write, turn::host_overwrite, turn::device_read,
                           turn::device_write, turn::device_overwrite);
}

INSTANTIATE_TEST_SUITE_P(table, ownership, ::testing::Combine(all_placements(), all_turns(), all_turns()),
                         cell_name);

}  // namespace
}  // namespace tasuki::testing::ownership_test
