#include "programs/tenant.hpp"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "machine/failure.hpp"

namespace sim {

void tenant::take_off(call& made, std::size_t flight) {
  if (made.flight) return;
  made.flight = flight;
  ++unfinished_by_flight_[flight];
  if (unfinished_by_flight_.size() > limits_.max_in_flight && is_sound())
    fail("call ", made.number, " is on the device, although ", limits_.name, " was at its limit there");
}

void tenant::note_return(call& made) {
  made.returned_at = ++ticks_;
  const tasuki::group_statistics load = handle.stats();
  if (load.pending > limits_.max_pending || load.in_flight > limits_.max_in_flight)
    fail(limits_.name, " has ", load.pending, " pending and ", load.in_flight, " in flight, which is too many");
}

void tenant::note_end_of_work(call& made) {
  made.work_ended_at = ++ticks_;
  if (made.flight && --unfinished_by_flight_.at(*made.flight) == 0) unfinished_by_flight_.erase(*made.flight);
}

/// A job whose work has run was pending at least from its call's return until the end of that work.
void tenant::check_pending(const std::deque<call>& calls) const {
  for (const call& newest : calls) {
    if (newest.member_of != this) continue;
    const auto pending = std::ranges::count_if(calls, [&](const call& each) {
      return each.member_of == this && is_queued(each.what) && each.returned_at <= newest.returned_at &&
             newest.returned_at < each.work_ended_at;
    });
    if (std::cmp_greater(pending, limits_.max_pending))
      fail(limits_.name, " had ", pending, " jobs pending when call ", newest.number, " returned");
  }
}

void tenant::check_counts(const std::deque<call>& calls) const {
  using tasuki::errc;
  const auto expect = [&](const char* figure, std::uint64_t counted, auto is_counted_there) {
    std::uint64_t least = 0;
    std::uint64_t most = 0;
    for (const call& each : calls) {
      if (each.member_of != this || !is_counted_there(*each.outcome)) continue;
      // A copy may go as a job, and a launch may fail as one, without the caller getting it.
      if (each.got_job) ++least;
      if (each.got_job || is_copy(each.what) || is_launch(each.what)) ++most;
    }
    if (counted < least || counted > most)
      fail(limits_.name, " counts ", counted, " jobs that ", figure, ", and not ", least, " to ", most);
  };
  const tasuki::group_statistics end = handle.stats();
  expect("succeeded", end.jobs_succeeded, [](errc code) { return code == errc{}; });
  expect("were cancelled", end.jobs_cancelled, [](errc code) { return code == errc::cancelled; });
  expect("timed out", end.jobs_timed_out, [](errc code) { return code == errc::timed_out; });
  expect("failed", end.jobs_failed, [](errc code) {
    return code != errc{} && code != errc::cancelled && code != errc::timed_out && code != errc::busy &&
           code != errc::overloaded;
  });

  const auto overloads = std::ranges::count_if(
      calls, [&](const call& each) { return each.member_of == this && each.outcome == errc::overloaded; });
  if (std::cmp_not_equal(overloads, end.calls_overloaded))
    fail(limits_.name, " counts ", end.calls_overloaded, " calls that were overloaded, and not ", overloads);
}

void tenant::check_end(const std::deque<call>& calls) const {
  const tasuki::group_statistics left = handle.stats();
  if (left.pending != 0 || left.in_flight != 0)
    fail("a leak: ", limits_.name, " ends with ", left.pending, " pending and ", left.in_flight, " in flight");
  if (is_sound()) check_pending(calls);
  check_counts(calls);
}

}  // namespace sim
