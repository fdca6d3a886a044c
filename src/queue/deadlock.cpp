#include "queue/deadlock.hpp"

#include <mutex>

#include "base/text.hpp"
#include "queue/engine.hpp"
#include "queue/wait_analysis.hpp"

namespace tasuki::detail {
namespace {

using question = wait_analysis::question;

/// One for the process, since a cycle can cross runtimes.
struct sleepers {
  std::mutex guard;
  blocked_threads threads;
  std::atomic<std::uint64_t> alerts{0};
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

std::vector<task_ptr> those_stuck(std::vector<task_ptr> tasks, question asked) {
  if (tasks.empty()) return tasks;
  auto& all = immortal<sleepers>();
  const std::lock_guard lock(all.guard);
  wait_analysis analysis(asked, all.threads);
  for (const task_ptr& each : tasks) analysis.of(*each);
  analysis.solve();
  std::erase_if(tasks, [&](const task_ptr& each) { return !analysis.is_stuck(analysis.of(*each)); });
  if (asked == question::memory_review && !tasks.empty()) {
    // One that is only behind a cycle may well go on once a member of that has been failed or refused.
    const std::vector<bool> on_cycle = analysis.on_cycles();
    std::erase_if(tasks, [&](const task_ptr& each) { return !on_cycle[analysis.of(*each)]; });
  }
  return tasks;
}

}  // namespace

deadlock_watch::~deadlock_watch() {
  if (!listed_) return;
  auto& all = immortal<sleepers>();
  const std::lock_guard lock(all.guard);
  all.threads.erase(&self_);
}

/// Needs the lock.
void deadlock_watch::list() {
  immortal<sleepers>().threads[&self_] = &wait_;
  listed_ = true;
}

std::uint64_t deadlock_watch::alerts() noexcept { return immortal<sleepers>().alerts.load(); }

void deadlock_watch::alert_others() {
  if (!self_.holds_something()) return;
  auto& all = immortal<sleepers>();
  {
    const std::lock_guard lock(all.guard);
    list();
  }
  ++all.alerts;
  wake_sleepers(nullptr);
}

bool deadlock_watch::check() {
  // A timed shutdown ends by cancelling whatever is in its way.
  if (!self_.holds_something() || (wait_.what == wait::goal::shutdown && wait_.deadline != never)) return false;
  auto& all = immortal<sleepers>();
  const std::lock_guard lock(all.guard);
  list();

  wait_analysis analysis(question::thread_wait, all.threads, &self_);
  const auto self = analysis.of(self_);
  analysis.solve();
  const std::vector<std::string> cycle = analysis.cycle_through(self);
  if (cycle.empty()) {
    // If it is stuck all the same, that is behind a cycle which one of its members is about to find.
    return analysis.is_stuck(self) || analysis.may_change();
  }
  // From here on the others must see this thread and its call as going on.
  all.threads.erase(&self_);
  listed_ = false;
  if (wait_.what == wait::goal::turn || wait_.what == wait::goal::room)
    wait_.subject->control.doom(errc::would_deadlock);
  wait_.runtime.counts.deadlocks.add();
  const char* const hint = self_.leases.load() != 0
                               ? "\n  (a lease is its thread's until detach(), even after a move to another)"
                               : "";
  throw failure(errc::would_deadlock, spell_out(cycle) + hint);
}

std::vector<task_ptr> jobs_stuck_on_memory(engine& runtime) {
  std::vector<task_ptr> jobs = runtime.memory_waits.tasks();
  std::erase_if(jobs, [](const task_ptr& each) { return !each->is_queued(); });
  jobs = those_stuck(std::move(jobs), question::memory_review);
  // One that has got its memory meanwhile is stuck for another reason, which a thread's own check will find.
  std::erase_if(jobs, [](const task_ptr& each) { return !each->awaits_memory.load(); });
  return jobs;
}

std::vector<task_ptr> tasks_behind_leases(engine& runtime) {
  std::vector<task_ptr> tasks = runtime.queue_room.jobs.all();
  for (task_ptr& each : blocked_calls(runtime)) tasks.push_back(std::move(each));
  return those_stuck(std::move(tasks), question::destruction);
}

}  // namespace tasuki::detail
