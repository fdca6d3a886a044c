// Fails each backend call of a program in turn, once and for good: no hang, no leak, no wrong data called good.

#include <memory>

#include "inspect/findings.hpp"
#include "support/support.hpp"

namespace tasuki::testing::fault_sweep_test {
namespace {

constexpr std::size_t length = 300;

/// Each step adds to a buffer. A read that succeeds must show exactly the steps whose calls returned.
class program {
 public:
  explicit program(runtime& rt) : rt_(rt) {}

  /// How many of its steps and reads failed.
  int run() {
    for (const placement where :
         {placement::mirrored, placement::device, placement::mapped, placement::managed}) {
      attempt([&] { buffers_.push_back({rt_.make_buffer<word>(length, {.placement = where})}); });
    }
    for (tracked& each : buffers_) {
      step(each, 1, [&] {
        for (word& element : each.data.host_write()) element += 1;
      });
      step(each, 10,
           [&] { keep(rt_.with(writes(each.data)).launch([](stream s, words to) { add(s, to, 10); })); });
    }
    std::jthread([&] {  // on another stream, so that it needs event waits
      for (tracked& each : buffers_) {
        step(each, 100, [&] {
          keep(rt_.with(writes(each.data), reads(buffers_.front().data))
                   .launch([](stream s, words to, const_words) { add(s, to, 100); }));
        });
      }
    })
        .join();
    for (tracked& each : buffers_) queue_work(each);
    for (const tracked& each : buffers_) attempt([&] { EXPECT_TRUE(all_equal(each.data, each.value)); });
    for (const job& each : jobs_) attempt([&] { each.wait(); });
    buffers_.clear();
    rt_.shutdown();
    EXPECT_EQ(callbacks_, jobs_.size());
    EXPECT_EQ(captured_.use_count(), 1);
    return failures_;
  }

 private:
  struct tracked {
    buffer<word> data;
    word value = 0;
  };

  bool attempt(const std::function<void()>& call) {
    const errc code = code_of(call);
    EXPECT_TRUE(code == errc{} || code == errc::job_failed || code == errc::dependency_failed ||
                code == errc::out_of_memory || code == errc::device_lost)
        << make_error_code(code).message();
    failures_ += code == errc{} ? 0 : 1;
    return code == errc{};
  }

  /// A call that throws has changed nothing or has marked the buffer. One that returns must be seen to have
  /// happened, unless it has marked the buffer.
  void step(tracked& changed, word amount, const std::function<void()>& call) {
    if (attempt(call)) changed.value += amount;
  }

  void queue_work(tracked& each) {
    step(each, 1000, [&] {
      keep(rt_.with(writes(each.data)).submit([kept = captured_](stream s, words to) { add(s, to, 1000); }));
    });
    step(each, 10'000, [&] {
      keep(rt_.with(writes(each.data)).on_host([kept = captured_](std::span<word> all) {
        for (word& element : all) element += 10'000;
      }));
    });
    step(each, 70, [&] { keep(rt_.with(writes(each.data)).submit(adding_(word{70}))); });
    for (int round = 0; round != 2; ++round) {
      step(each, 300, [&] { keep(rt_.with(writes(each.data)).launch(replaying_(word{300}))); });
    }
    step(each, 2000, [&] {
      keep(rt_.with(writes(each.data)).launch_on(nullptr, [](stream s, words to) { add(s, to, 2000); }));
    });
    step(each, 5, [&] { keep(rt_.with(writes(each.data)).submit([](stream s, words to) { add(s, to, 5); })); });
  }

  void keep(const job& made) {
    jobs_.push_back(made);
    made.then([this](std::error_code) { ++callbacks_; });
  }

  struct add_job {
    words to;
    word amount;
  };
  static void add_all(stream s, batch<add_job> jobs) {
    for (const auto& [to, amount] : jobs) add(s, to, amount);
  }

  runtime& rt_;
  batch_kind<add_job> adding_{rt_, add_all};
  graph<void(stream, words, word)> replaying_{rt_, add, {.max_cached = 1}};
  std::vector<tracked> buffers_;
  std::vector<job> jobs_;
  std::atomic<std::size_t> callbacks_{0};
  std::shared_ptr<int> captured_ = std::make_shared<int>();
  int failures_ = 0;
};

struct outcome {
  int failures;
  bool reached;
  bool healthy;
};

outcome run_with(void (*inject)(runtime&, std::uint64_t), std::uint64_t nth) {
  const findings found;
  // Without spinning, so that most calls are the program's own and not repeated queries.
  test_runtime rt({.max_streams = 4, .max_jobs_per_stream = 8, .dispatchers = 2, .spin = 0us, .check = true});
  const std::uint64_t before = check::backend_calls(rt);
  inject(rt, nth);
  const int failures = program(rt).run();
  rt.trim();
  const statistics after = rt.stats();
  EXPECT_EQ(after.buffers + after.jobs_queued + after.jobs_in_flight, 0U);
  EXPECT_EQ(after.device.used + after.pinned.used + after.device.pooled + after.pinned.pooled, 0U);
  EXPECT_EQ(found.count(), 0) << found.first(check::finding::kind::race);
  return {failures, check::backend_calls(rt) - before >= nth, rt.health().ok};
}

TEST(fault_sweep, each_call_failing_once) {
  int survived = 0;
  for (std::uint64_t nth = 1; !HasFailure(); ++nth) {
    SCOPED_TRACE(nth);
    const outcome result = run_with(check::fail_call, nth);
    survived += result.failures != 0 && result.healthy ? 1 : 0;
    if (result.reached) continue;
    EXPECT_EQ(result.failures, 0);
    break;
  }
  EXPECT_GE(survived, 20) << "most failed calls must fail only their own work";
}

TEST(fault_sweep, the_device_lost_at_each_call) {
  std::uint64_t nth = 1;
  for (; !HasFailure(); ++nth) {
    SCOPED_TRACE(nth);
    const outcome result = run_with(check::lose_device, nth);
    EXPECT_EQ(result.healthy, !result.reached);
    if (!result.reached) break;
  }
  EXPECT_GE(nth, 50U);
}

}  // namespace
}  // namespace tasuki::testing::fault_sweep_test
