#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <random>
#include <string>
#include <string_view>
#include <tasuki/tasuki.hpp>

#include "kernels.hpp"

namespace stress {

using clock = std::chrono::steady_clock;

/// What one run of one scenario is asked to do.
struct plan {
  std::size_t threads = 1;
  std::chrono::duration<double> time{};
  std::uint64_t seed = 0;
  tasuki::backend_kind backend = tasuki::backend_kind::automatic;
  bool check = false;
  bool racy = false;  ///< The scenario bypasses the library's protection, and wrong data is to be expected.
};

/// A count that orders nothing. A stronger atomic would synchronise the threads that share it, and so hide the
/// library's races from ThreadSanitizer. It is exact once those threads have been joined.
class tally {
 public:
  void add(std::uint64_t amount = 1) noexcept { count_.fetch_add(amount, std::memory_order_relaxed); }
  [[nodiscard]] std::uint64_t total() const noexcept { return count_.load(std::memory_order_relaxed); }

 private:
  std::atomic<std::uint64_t> count_{0};
};

class worker;

/// One run of one scenario: its runtimes, its threads and its first failure. Thread-safe.
class trial {
 public:
  explicit trial(const plan& asked);

  [[nodiscard]] std::size_t threads() const { return plan_.threads; }
  [[nodiscard]] bool checking() const { return plan_.check; }
  [[nodiscard]] bool racy() const { return plan_.racy; }

  /// False once the time is up, or at the first failure or finding.
  [[nodiscard]] bool going() const;

  /// Runs `use` with a new runtime, checks that nothing of it is left there, and counts the work done.
  void on_runtime(tasuki::options settings, const std::function<void(rig&)>& use);

  /// Runs `work` on each thread, then waits for the jobs that it tracked. An exception fails the trial.
  void on_threads(const std::function<void(worker&)>& work);

  // These record the failure and return, so that bodies and callbacks may use them.
  void fail(std::string_view why);
  void expect(bool holds, std::string_view otherwise);
  void expect_equal(std::uint64_t found, std::uint64_t wanted, std::string_view what);
  void expect_equal(std::span<const word> found, std::span<const word> wanted, std::string_view what);

  /// Runs `action`, and fails the trial with what it throws.
  void guard(const std::function<void()>& action);

  // For the supervisor.
  void stop() { stops_.add(); }
  [[nodiscard]] std::uint64_t steps() const { return steps_.total(); }
  [[nodiscard]] std::uint64_t jobs() const { return jobs_.total(); }
  [[nodiscard]] std::uint64_t leases() const { return leases_.total(); }
  [[nodiscard]] std::string failure() const;
  [[nodiscard]] std::string dump() const;

 private:
  friend worker;
  void watch(const tasuki::runtime* rt);
  void expect_idle(const tasuki::runtime& rt);

  plan plan_;
  clock::time_point deadline_;
  tally stops_, steps_, jobs_, leases_, crews_;

  mutable std::mutex failure_mutex_;
  std::string failure_;
  mutable std::mutex runtime_mutex_;
  const tasuki::runtime* runtime_ = nullptr;
};

/// One thread of a trial: its random numbers and its unfinished jobs. Not thread-safe.
class worker {
 public:
  worker(trial& parent, std::size_t index, std::uint64_t crew);

  [[nodiscard]] std::size_t index() const { return index_; }

  /// Whether to take another step. The first is always taken, so that a slow machine still tests something.
  bool going();

  word any() { return static_cast<word>(random_()); }
  std::size_t below(std::size_t bound) { return random_() % bound; }
  bool one_in(std::size_t n) { return below(n) == 0; }
  template <class Range>
  auto& pick(Range& from) {
    return from[below(std::size(from))];
  }

  /// `change`, now and then with a delay.
  update sometimes_late(update change);

  /// Keeps a job, or ignores an empty handle. With too many kept it waits for the oldest, which bounds the
  /// memory that the scenario needs. This and `drain` throw the error of a job that they wait for.
  void track(tasuki::job started);
  void drain() { wait_until_left(0); }

 private:
  void wait_until_left(std::size_t count);

  trial* trial_;
  std::size_t index_;
  bool started_ = false;
  std::mt19937_64 random_;
  std::deque<tasuki::job> unfinished_;
};

}  // namespace stress
