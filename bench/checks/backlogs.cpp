#include "checks/backlogs.hpp"

#include <algorithm>
#include <functional>
#include <latch>
#include <memory>
#include <numeric>
#include <random>

#include "harness/clocks.hpp"
#include "harness/team.hpp"

namespace bench {
namespace {

using namespace std::chrono_literals;
using std::chrono::steady_clock;

constexpr auto no_work = [](auto&&...) {};

/// Room for 64 of the smallest buffers, so that nearly all jobs must wait for others to end.
constexpr std::size_t scarce_bytes = std::size_t{64} * 256;

/// A buffer whose jobs stay queued until the lease is released. No thread owns the lease.
struct held_buffer {
  explicit held_buffer(tasuki::runtime& rt, std::size_t bytes = 1)
      : data(rt.make_buffer<char>(bytes, {.placement = tasuki::placement::mapped})),
        lease(data.host_write().detach()) {}

  tasuki::buffer<char> data;
  tasuki::host_lease<char> lease;
};

double per_job_us(microseconds spent, std::size_t count) { return spent.count() / static_cast<double>(count); }

void await_expiry(const tasuki::job& blocked) {
  try {
    blocked.wait();
  } catch (const tasuki::error& ended) {
    if (ended.code() == tasuki::errc::timed_out) return;
    throw;
  }
  throw wrong_result("a job passed a lease");
}

double wait_for_memory(tasuki::runtime& rt, std::size_t count, limit_watch& /*limits*/) {
  held_buffer gate(rt);
  // The runtime knows that this dropped buffer's memory will come back, so it lets the others wait for it.
  rt.with(tasuki::reads(gate.data),
          tasuki::reads(rt.make_buffer<char>(scarce_bytes, {.placement = tasuki::placement::device})))
      .submit(no_work);

  std::vector<tasuki::job> jobs(count);
  const auto start = steady_clock::now();
  for (tasuki::job& each : jobs)
    each = rt.with(tasuki::overwrites(rt.make_buffer<char>(1))).timeout(1h).submit(no_work);
  rt.with().submit(no_work).wait();  // the dispatchers have now seen the others
  gate.lease.release();
  for (const tasuki::job& each : jobs) each.wait();
  return per_job_us(steady_clock::now() - start, count);
}

/// Host jobs on one buffer end one by one, and each end is news for their follower.
double follow_many(tasuki::runtime& rt, std::size_t count, limit_watch& /*limits*/) {
  held_buffer gate(rt);
  const auto start = steady_clock::now();
  auto follower = rt.with();
  for (std::size_t i = 0; i != count; ++i) follower.after(rt.with(tasuki::writes(gate.data)).on_host(no_work));
  const tasuki::job last = follower.submit(no_work);
  gate.lease.release();
  last.wait();
  return per_job_us(steady_clock::now() - start, count);
}

/// The jobs go in waves, so that what piles up is what the expired ones leave behind.
double expire_on_slices(tasuki::runtime& rt, std::size_t count, limit_watch& /*limits*/) {
  constexpr std::size_t slices = 1000;
  const held_buffer arena(rt, 2 * slices);
  const auto start = steady_clock::now();
  for (std::size_t i = 1; i <= count; ++i) {
    const tasuki::job queued =
        rt.with(tasuki::writes(arena.data.slice(2 * (i % slices), 1))).timeout(100us).submit(no_work);
    if (i % slices == 0 || i == count) await_expiry(queued);
  }
  return per_job_us(steady_clock::now() - start, count);
}

/// The numbers below `count`, shuffled, so that a search from either end of a list has no luck.
std::vector<std::size_t> shuffled(std::size_t count, unsigned seed) {
  std::vector<std::size_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  std::ranges::shuffle(numbers, std::mt19937(seed));
  return numbers;
}

/// Slices of one buffer, with a gap after each so that the runtime cannot merge them.
struct spaced_slices {
  spaced_slices(tasuki::runtime& rt, std::size_t count)
      : whole(rt.make_buffer<char>(2 * count, {.placement = tasuki::placement::mapped})) {}

  [[nodiscard]] tasuki::buffer<char> slice(std::size_t index) const { return whole.slice(2 * index, 1); }
  [[nodiscard]] tasuki::buffer<char> gap(std::size_t index) const { return whole.slice((2 * index) + 1, 1); }

  tasuki::buffer<char> whole;
};

/// Every slice has a lease and a job that waits for it. The leases end in another order than they began.
double wait_on_slices(tasuki::runtime& rt, std::size_t count, limit_watch& /*limits*/) {
  const spaced_slices arena(rt, count);
  const std::vector<std::size_t> places = shuffled(count, 1);
  const std::vector<std::size_t> endings = shuffled(count, 2);
  std::vector<tasuki::host_lease<char>> leases(count);
  std::vector<tasuki::job> jobs(count);

  const auto start = steady_clock::now();
  for (std::size_t i = 0; i != count; ++i) {
    leases[i] = arena.slice(places[i]).host_write();
    jobs[i] = rt.with(tasuki::writes(arena.slice(places[i]))).submit(no_work);
  }
  for (const std::size_t i : endings) {
    if (jobs[i].done()) throw wrong_result("a job passed a lease on its slice");
    leases[i].release();
  }
  for (const tasuki::job& each : jobs) each.wait();
  return per_job_us(steady_clock::now() - start, count);
}

/// The leases stay, and only the jobs on the gaps between them are timed. One that waited would time out.
double launch_between_slices(tasuki::runtime& rt, std::size_t count, limit_watch& /*limits*/) {
  const spaced_slices arena(rt, count);
  const std::vector<std::size_t> places = shuffled(count, 1);
  std::vector<tasuki::host_lease<char>> leases(count);
  for (std::size_t i = 0; i != count; ++i) leases[i] = arena.slice(i).host_write().detach();
  std::vector<tasuki::job> jobs(count);

  const auto start = steady_clock::now();
  for (std::size_t i = 0; i != count; ++i)
    jobs[i] = rt.with(tasuki::writes(arena.gap(places[i]))).timeout(10s).launch(no_work);
  for (const tasuki::job& each : jobs) each.wait();
  return per_job_us(steady_clock::now() - start, count);
}

/// Starts threads that each call `work` while they hold a lease of their own. Returns once all are running.
std::vector<std::future<void>> start_lease_holders(tasuki::runtime& rt, const std::function<void()>& work) {
  constexpr std::size_t threads = 16;
  const auto running = std::make_shared<std::latch>(threads);
  std::vector<std::future<void>> holders(threads);
  for (auto& each : holders) {
    each = std::async(std::launch::async, [running, work, own = rt.make_buffer<char>(1)] {
      running->count_down();
      const auto held = own.host_write();
      work();
    });
  }
  running->wait();
  return holders;
}

/// A thread that holds a lease could be part of a deadlock, so its waits are checked for one.
double queue_beside_waiters(tasuki::runtime& rt, std::size_t count, limit_watch& limits) {
  held_buffer gate(rt);
  const auto start = steady_clock::now();
  tasuki::job last;
  for (std::size_t i = 0; i != count; ++i) last = rt.with(tasuki::writes(gate.data)).submit(no_work);
  const microseconds queuing = steady_clock::now() - start;

  // One limit runs out beside the whole backlog. That takes as long for any size, so it is not timed.
  for (auto& each : start_lease_holders(rt, [&] { limits.wait_for(last); })) each.get();

  auto waiters = start_lease_holders(rt, [&] {
    while (!limits.wait_for(last)) {
    }
  });
  const auto released = steady_clock::now();
  gate.lease.release();
  last.wait();
  const microseconds draining = steady_clock::now() - released;
  for (auto& each : waiters) each.get();
  return per_job_us(queuing + draining, count);
}

}  // namespace

limit_watch::limit_watch(tasuki::runtime& rt)
    : thread_(std::async(std::launch::async, [this, &rt] { expire_jobs(rt); })) {}

bool limit_watch::wait_for(const tasuki::job& awaited) {
  const auto start = steady_clock::now();
  const bool ended = awaited.wait_for(limit);
  note_end_of_limit(start);
  return ended;
}

double limit_watch::finish_ms() {
  stop_.request_stop();
  thread_.get();
  const std::lock_guard lock(guard_);
  return worst_.count();
}

void limit_watch::expire_jobs(tasuki::runtime& rt) {
  const held_buffer gate(rt);
  while (!stop_.stop_requested()) {
    const auto start = steady_clock::now();
    await_expiry(rt.with(tasuki::reads(gate.data)).timeout(limit).submit(no_work));
    note_end_of_limit(start);
  }
}

void limit_watch::note_end_of_limit(steady_clock::time_point start) {
  const decltype(worst_) late = steady_clock::now() - start - limit;
  const std::lock_guard lock(guard_);
  worst_ = std::max(worst_, late);
}

std::vector<backlog_case> backlog_cases(std::size_t most) {
  const std::size_t room = 2 * most;
  return {
      {"waiters for memory", {.max_pending_jobs = room, .max_device_bytes = scarce_bytes}, wait_for_memory},
      // A second dispatcher would do the follower's work beside the chain, where the clock does not see it.
      {".after jobs", {.max_pending_jobs = room, .dispatchers = 1}, follow_many},
      {"expired jobs on slices", {.max_pending_jobs = room}, expire_on_slices},
      {"queued jobs beside waiting lease holders", {.max_pending_jobs = room}, queue_beside_waiters},
      {"live slices of one buffer, each with a waiting job", {.max_pending_jobs = room}, wait_on_slices},
      {"live slices of one buffer, leased around the job's own", {}, launch_between_slices},
  };
}

}  // namespace bench
