#include "harness/round.hpp"

#include <atomic>
#include <barrier>
#include <cstddef>
#include <exception>
#include <limits>
#include <thread>
#include <utility>
#include <vector>

#include "harness/clocks.hpp"
#include "harness/quantile.hpp"

namespace bench {
namespace {

/// What one thread did.
struct alignas(64) tally {
  std::uint64_t jobs = 0;
  std::vector<double> latencies_us;
  std::exception_ptr failure;
};

/// Reads the clocks when the last thread reaches a barrier, before the others wake.
struct read_clocks {
  clocks* into;
  // NOLINTNEXTLINE(bugprone-exception-escape): a barrier needs noexcept, and the clocks do not fail
  void operator()() const noexcept { *into = clocks::now(); }
};

class race {
 public:
  race(const team& runners, round_length length, sampling latencies)
      : clients_(runners.clients),
        length_(length),
        stride_(static_cast<std::uint64_t>(latencies)),
        tallies_(clients_.size()),
        start_line_(std::ssize(clients_) + 1, {&start_}),
        finish_line_(std::ssize(clients_) + 1, {&end_}) {}

  figures run() {
    std::vector<std::jthread> threads = start_threads();
    start_line_.arrive_and_wait();
    if (const auto* time = std::get_if<std::chrono::milliseconds>(&length_); time != nullptr && !stop_) {
      std::this_thread::sleep_for(*time);
      stop_ = true;
    }
    finish_line_.arrive_and_wait();
    threads.clear();
    return summary();
  }

 private:
  std::vector<std::jthread> start_threads() {
    std::vector<std::jthread> threads;
    for (std::size_t i = 0; i != clients_.size(); ++i) {
      attempt(tallies_[i], [&] { threads.emplace_back([this, i] { take_part(*clients_[i], tallies_[i]); }); });
    }
    // Nobody must be left waiting for a thread that the system refused.
    for (std::size_t i = threads.size(); i != clients_.size(); ++i) {
      start_line_.arrive_and_drop();
      finish_line_.arrive_and_drop();
    }
    return threads;
  }

  void take_part(client& runner, tally& mine) {
    attempt(mine, [&] {
      if (stride_ != 0) mine.latencies_us.reserve(std::size_t{1} << 15U);
      runner.run_job();
      runner.finish();
    });
    start_line_.arrive_and_wait();
    if (!mine.failure) {
      attempt(mine, [&] {
        run_jobs(runner, mine);
        runner.finish();
      });
    }
    finish_line_.arrive_and_wait();
  }

  void run_jobs(client& runner, tally& mine) const {
    const auto* quota = std::get_if<jobs_per_thread>(&length_);
    const std::uint64_t limit = quota != nullptr ? quota->count : std::numeric_limits<std::uint64_t>::max();
    std::uint64_t next_sample = stride_;
    // At least one job, so that even the shortest round has a rate.
    while (mine.jobs == 0 || (mine.jobs < limit && !stop_)) {
      if (++mine.jobs == next_sample) {
        next_sample += stride_;
        const auto before = std::chrono::steady_clock::now();
        runner.run_job();
        mine.latencies_us.push_back(microseconds(std::chrono::steady_clock::now() - before).count());
      } else {
        runner.run_job();
      }
    }
  }

  template <class Step>
  void attempt(tally& mine, const Step& step) {
    try {
      step();
    } catch (...) {
      mine.failure = std::current_exception();
      stop_ = true;
    }
  }

  [[nodiscard]] figures summary() const {
    double jobs = 0;
    std::vector<double> latencies_us;
    for (const tally& each : tallies_) {
      if (each.failure) std::rethrow_exception(each.failure);
      jobs += static_cast<double>(each.jobs);
      latencies_us.insert(latencies_us.end(), each.latencies_us.begin(), each.latencies_us.end());
    }
    const clocks spent = end_ - start_;
    return {.per_second = jobs / std::chrono::duration<double>(spent.wall).count(),
            .p99_us = quantile(std::move(latencies_us), 0.99),
            .cpu_us = spent.cpu.count() / jobs};
  }

  const std::vector<std::unique_ptr<client>>& clients_;
  round_length length_;
  std::uint64_t stride_;
  std::vector<tally> tallies_;
  clocks start_;
  clocks end_;
  std::barrier<read_clocks> start_line_;
  std::barrier<read_clocks> finish_line_;
  std::atomic<bool> stop_ = false;
};

}  // namespace

figures run_round(const team& runners, round_length length, sampling latencies) {
  return race(runners, length, latencies).run();
}

}  // namespace bench
