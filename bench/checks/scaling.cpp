#include <algorithm>
#include <chrono>
#include <cstddef>
#include <numeric>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "checks/backlogs.hpp"
#include "checks/check.hpp"
#include "decimal.hpp"
#include "harness/clocks.hpp"
#include "harness/quantile.hpp"
#include "workloads/chain.hpp"

namespace bench {
namespace {

constexpr std::size_t few = 10'000;
constexpr std::size_t many = 100'000;
constexpr double max_growth = 1.5;
constexpr double max_late_ms = 50;
/// A backlog's rounds take up to seconds each, so no more are begun after this long.
constexpr std::chrono::seconds time_per_backlog{4};

/// Goes round `count` buffers, a job on each.
class circuit : public tasuki_chain {
 public:
  circuit(tasuki::runtime& rt, unsigned thread, std::size_t count) : tasuki_chain(rt, thread), stops_(count) {
    for (stop& each : stops_) {
      each.buffer = rt.make_buffer<word>(1);
      visit(each);
    }
  }

  void run_job() override { visit(stops_[jobs_ % stops_.size()]); }

  /// A lone thread keeps one stream, so only as many jobs as that stream takes can be unfinished.
  void finish() override {
    for (const tasuki::job& each : recent_) each.wait();
  }

  /// Folds every buffer into one on the GPU, which is much quicker than fetching each.
  void verify() override {
    for (const stop& each : stops_) {
      rt_.with(tasuki::reads(each.buffer), tasuki::writes(state_))
          .launch([&](tasuki::stream s, auto found, auto state) {
            launch_fold(s, state.data(), chain_.next(each.expected), found.data());
          });
    }
    tasuki_chain::verify();
  }

 private:
  struct stop {
    tasuki::buffer<word> buffer;
    word expected = 0;
  };

  void visit(stop& where) {
    const word value = ++jobs_;
    where.expected = folded(where.expected, value);
    recent_[value % recent_.size()] =
        rt_.with(tasuki::writes(where.buffer)).launch([&](tasuki::stream s, auto state) {
          launch_fold(s, state.data(), value);
        });
  }

  std::vector<stop> stops_;
  std::vector<tasuki::job> recent_ = std::vector<tasuki::job>(tasuki::options{}.max_jobs_per_stream);
  word jobs_ = 0;
};

/// Loads a table, and replaces `updates` random rows from the host. Each job then names the whole table, and
/// folds in a word of its next row.
class table_reader : public tasuki_chain {
 public:
  table_reader(tasuki::runtime& rt, unsigned thread, std::size_t updates)
      : tasuki_chain(rt, thread), contents_(rows * row_words), table_(rt.make_buffer<word>(contents_.size())) {
    std::iota(contents_.begin(), contents_.end(), 0);
    rt.with(tasuki::overwrites(table_)).copy_from(contents_);

    std::vector<std::size_t> order(rows);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, std::mt19937(1));
    for (const std::size_t row : std::span(order).first(updates)) {
      const auto changed = std::span(contents_).subspan(row * row_words, row_words);
      for (word& each : changed) each = ~each;
      // Through a lease, since `copy_from` would send the row straight to the device.
      std::ranges::copy(changed, table_.slice(row * row_words, row_words).host_overwrite().begin());
    }
    // The first reader uploads the rows, which must not fall into a round.
    rt.with(tasuki::reads(table_)).launch([](tasuki::stream, auto) {}).wait();
  }

  void run_job() override {
    const std::size_t index = (jobs_++ % rows) * row_words;
    const word value = chain_.next(contents_[index]);
    last_ = rt_.with(tasuki::reads(table_), tasuki::writes(state_))
                .launch([&](tasuki::stream s, auto table, auto state) {
                  launch_fold(s, state.data(), value, table.data() + index);
                });
  }

 private:
  // Few of the updated rows are neighbours. And `copy_from` leaves a table this large on the device alone, so
  // those rows stay in another state than the rest.
  static constexpr std::size_t rows = 10 * many;
  static constexpr std::size_t row_words = 4;

  std::vector<word> contents_;
  tasuki::buffer<word> table_;
  std::size_t jobs_ = 0;
};

class backlog : public queued_chain {
 public:
  using queued_chain::queued_chain;

  /// Queues `count` jobs behind a lease and lets them go. Gives the time per job from the first call to the
  /// end of the last job.
  double build_and_drain_us(std::size_t count) {
    auto gate = state_.host_write();
    const clocks start = clocks::now();
    for (std::size_t job = 0; job != count; ++job) run_job();
    gate.release();
    finish();
    return (clocks::now() - start).wall.count() / static_cast<double>(count);
  }
};

finding growth(double few_us, double many_us, const std::string& what) {
  return {.measured = decimal(many_us / few_us, 2) + " times",
          .target = "<= " + decimal(max_growth, 1),
          .met = many_us <= max_growth * few_us,
          .details = decimal(few_us, 2) + " us per job with " + std::to_string(few) + ' ' + what + ", " +
                     decimal(many_us, 2) + " with " + std::to_string(many)};
}

/// For a client whose last argument says how many of `what` it has.
template <class Client>
finding with_client(const schedule& plan, const std::string& what) {
  const std::vector<figures> results = compare(
      {team_of<tasuki::runtime, Client>(few), team_of<tasuki::runtime, Client>(many)}, 1, plan, sampling::none);
  return growth(1e6 / results[0].per_second, 1e6 / results[1].per_second, what);
}

finding with_queued_jobs(const schedule& plan) {
  tasuki::runtime rt({.max_pending_jobs = 2 * many});
  backlog queue(rt, 0);
  queue.build_and_drain_us(many);

  std::vector<double> few_us;
  std::vector<double> many_us;
  for (unsigned round = 0; round != plan.rounds; ++round) {
    few_us.push_back(queue.build_and_drain_us(few));
    many_us.push_back(queue.build_and_drain_us(many));
  }
  queue.verify();
  return growth(median(few_us), median(many_us), "queued jobs");
}

struct backlog_result {
  finding cost;
  double late_ms;
};

backlog_result with_backlog(const backlog_case& chosen, const schedule& plan) {
  const auto end = std::chrono::steady_clock::now() + time_per_backlog;
  tasuki::runtime rt(chosen.settings);
  limit_watch limits(rt);
  chosen.run_us(rt, few, limits);  // to warm up

  std::vector<double> few_us;
  std::vector<double> many_us;
  do {
    few_us.push_back(chosen.run_us(rt, few, limits));
    many_us.push_back(chosen.run_us(rt, many, limits));
  } while (many_us.size() != plan.rounds && std::chrono::steady_clock::now() < end);
  return {growth(median(few_us), median(many_us), chosen.what), limits.finish_ms()};
}

}  // namespace

std::vector<finding> check_scaling(const schedule& plan) {
  std::vector<finding> found{with_client<circuit>(plan, "live buffers"),
                             with_client<table_reader>(plan, "updated rows in the table that it reads"),
                             with_queued_jobs(plan)};
  double late_ms = 0;
  std::string each_late;
  for (const backlog_case& each : backlog_cases(many)) {
    const backlog_result result = with_backlog(each, plan);
    found.push_back(result.cost);
    late_ms = std::max(late_ms, result.late_ms);
    each_late += (each_late.empty() ? "" : ", ") + decimal(result.late_ms, 1);
  }
  found.push_back(
      {.measured = decimal(late_ms, 1) + " ms late",
       .target = "<= " + decimal(max_late_ms, 0) + " ms",
       .met = late_ms <= max_late_ms,
       .details = "the worst " + std::to_string(limit_watch::limit.count()) +
                  " ms limit under each backlog above, from the waiters for memory on: " + each_late});
  return found;
}

}  // namespace bench
