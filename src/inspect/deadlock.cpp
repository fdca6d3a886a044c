#include "inspect/deadlock.hpp"

#include <algorithm>
#include <utility>

#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "inspect/wait_analysis.hpp"
#include "sync/polling.hpp"

namespace tasuki::detail::deadlock {
namespace {

using question = wait_analysis::question;

/// One for the process, since a cycle can cross runtimes.
struct sleepers {
  mutex guard;
  blocked_threads threads TASUKI_GUARDED_BY(guard);

  void list(const wait& in) TASUKI_REQUIRES(guard) {
    if (!std::exchange(is_listed(), true)) threads.emplace_back(&this_thread(), &in);
  }

  void unlist() TASUKI_REQUIRES(guard) {
    if (!std::exchange(is_listed(), false)) return;
    std::erase_if(threads, [self = &this_thread()](const auto& each) { return each.first == self; });
  }

  /// Of the calling thread.
  static bool& is_listed() noexcept {
    struct listing {
      bool listed = false;
    };
    return per_thread<listing>().listed;
  }
};

std::string spell_out(const std::vector<std::string>& steps) {
  constexpr std::size_t shown_at_each_end = 16;
  std::string text = "the wait could never end:\n  " + steps.front();
  for (std::size_t i = 1; i != steps.size(); ++i) {
    if (i == shown_at_each_end && steps.size() > 3 * shown_at_each_end) {
      i = steps.size() - shown_at_each_end;
      text += concat("\n  ... ", i - shown_at_each_end, " more steps");
    }
    text += "\n  waits for " + steps[i];
  }
  return text;
}

/// If nothing waits for a thread, it is on no cycle, however much its own wait is behind.
bool may_be_awaited(thread_record& thread) {
  if (thread.serving != nullptr) return true;
  for (const task_ptr& lease : thread.leases<task>()) {
    if (lease->facts().kind == verb::lease_on && (lease->facts().group || lease->runtime().pages.has_loans()))
      return true;
    for (const auto& [held, buffer] : lease->buffers()) {
      if (buffer->order.has_waiters()) return true;
      if (buffer->data.staged() && !lease->runtime().memory_waits.empty()) return true;
    }
  }
  return false;
}

/// Whether the wait can come to depend on a job that is queued later.
bool depends_on_later_jobs(const wait& in) {
  return in.what == wait::goal::room || in.what == wait::goal::shutdown ||
         (in.what == wait::goal::turn && in.subject->memory_ticket().is_waiting());
}

bool is_over(const wait& in) {
  return in.ready() || process::exiting() || (in.deadline != never && clock::now() >= in.deadline);
}

/// As `check`, for a thread that is listed.
bool look_for_cycle(sleepers& all, const wait& in) TASUKI_REQUIRES(all.guard) {
  const thread_record& self = this_thread();
  wait_analysis analysis(question::thread_wait, all.threads, &self);
  const auto own = analysis.of(self);
  if (!analysis.solve([&] { return is_over(in); })) return false;
  const std::vector<std::string> cycle = analysis.cycle_through(own);
  // If it is stuck all the same, that is behind a cycle which one of its members is about to find.
  if (cycle.empty()) return analysis.is_stuck(own) || analysis.may_change();

  // From here on the others must see this thread and its call as going on.
  all.unlist();
  if (in.what == wait::goal::turn || in.what == wait::goal::room)
    in.subject->state().abort(errc::would_deadlock);
  in.runtime.counts.deadlocks.add();
  const char* const hint =
      self.has_leases() ? "\n  (a lease is its thread's until detach(), even after a move to another)" : "";
  throw failure(errc::would_deadlock, spell_out(cycle) + hint);
}

/// A timed wait is a way out for the others, so it is listed only for its own check.
bool check_timed(sleepers& all, const wait& in) TASUKI_UNANALYSED {
  bool locked = false;
  poll_until([&]() TASUKI_UNANALYSED { return (locked = all.guard.try_lock()) || is_over(in); });
  if (!locked) return false;
  const scope_exit unlock([&]() TASUKI_UNANALYSED {
    all.unlist();
    all.guard.unlock();
  });
  all.list(in);
  return look_for_cycle(all, in);
}

}  // namespace

bool check(const wait& in) {
  auto& all = immortal<sleepers>();
  if (in.deadline != never) {
    // A timed shutdown ends by cancelling whatever is in its way.
    if (in.what == wait::goal::shutdown) return false;
    return may_be_awaited(this_thread()) ? check_timed(all, in) : depends_on_later_jobs(in);
  }
  // It is listed first. Whoever then begins to wait for it sees that, or is seen here.
  {
    const lock_guard lock(all.guard);
    all.list(in);
  }
  if (!may_be_awaited(this_thread())) return depends_on_later_jobs(in);
  const lock_guard lock(all.guard);
  return look_for_cycle(all, in);
}

void alert_others(const wait& in) {
  if (!this_thread().holds_something()) return;
  {
    auto& all = immortal<sleepers>();
    const lock_guard lock(all.guard);
    all.list(in);
  }
  alert_sleepers();
}

void end_watch() noexcept {
  if (!sleepers::is_listed()) return;
  auto& all = immortal<sleepers>();
  const lock_guard lock(all.guard);
  all.unlist();
}

std::vector<task_ptr> jobs_stuck_on_memory(scheduler& runtime) {
  auto& all = immortal<sleepers>();
  const lock_guard lock(all.guard);
  wait_analysis analysis(question::memory_review, all.threads);
  for (const side which : {side::host, side::device}) {
    if (runtime.memory_waits.has_waiters(which)) analysis.reach_from_returning(runtime, which);
  }
  analysis.solve();

  // One that is only behind a cycle may well go on once a member of that has been failed or refused. One that
  // has got its memory meanwhile is stuck for another reason, which a thread's own check will find.
  const std::vector<bool> on_cycle = analysis.on_cycles();
  std::vector<std::pair<std::uint64_t, task_ptr>> by_ticket;
  for (const task_ptr& each : analysis.reached()) {
    const std::uint64_t ticket = each->memory_ticket().number();
    if (ticket != 0 && each->is_placed() && &each->runtime() == &runtime && on_cycle[analysis.of(*each)])
      by_ticket.emplace_back(ticket, each);
  }
  std::ranges::sort(by_ticket, {}, [](const auto& each) { return each.first; });
  std::vector<task_ptr> stuck;
  stuck.reserve(by_ticket.size());
  for (auto& [ticket, job] : by_ticket) stuck.push_back(std::move(job));
  return stuck;
}

std::vector<task_ptr> tasks_behind_leases(scheduler& runtime) {
  std::vector<task_ptr> tasks = runtime.queued_jobs.all();
  for (task_ptr& each : blocked_calls(runtime)) tasks.push_back(std::move(each));
  if (tasks.empty()) return tasks;
  auto& all = immortal<sleepers>();
  const lock_guard lock(all.guard);
  wait_analysis analysis(question::destruction, all.threads);
  for (const task_ptr& each : tasks) analysis.of(*each);
  analysis.solve();
  std::erase_if(tasks, [&](const task_ptr& each) { return !analysis.is_stuck(analysis.of(*each)); });
  return tasks;
}

}  // namespace tasuki::detail::deadlock
