#include "queue/endings.hpp"

#include <algorithm>
#include <mutex>
#include <utility>

#include "base/text.hpp"
#include "queue/checks.hpp"
#include "queue/describe.hpp"
#include "queue/engine.hpp"
#include "queue/progress.hpp"
#include "queue/trace.hpp"
#include "queue/transfers.hpp"
#include "queue/workers.hpp"

namespace tasuki::detail {
namespace {

using callback_list = std::vector<unique_function<std::error_code>>;

/// Needs the task's guard.
void let_go(hold& held) {
  held.staging.clear();
  held.inherited.reset();
  held.buffer.reset();
}

void release_unused(task& ended, const failure_ptr& cause) {
  ended.runtime->memory_waits.leave(ended);
  if (lane* const taken = std::exchange(ended.taken_lane, nullptr)) ended.runtime->lanes.give_back(*taken);
  if (!ended.placed) return;
  ready_parties ready;
  for (hold& each : ended.holds) each.target->release(each, {.cause = cause}, ready);
  resume_all(ready);
}

void count_outcome(const task& job) {
  engine::counters& counts = job.runtime->counts;
  if (!job.outcome) {
    // Only the thread that retires a lane's jobs gets here for them, so their count needs no locked
    // instruction.
    const mark position = job.position.load();
    return position ? step(job.runtime->lanes.of(position).jobs_succeeded) : counts.succeeded_on_host.add();
  }
  if (job.outcome->code == errc::cancelled) return counts.cancelled.add();
  if (job.outcome->code == errc::timed_out) return counts.timed_out.add();
  counts.failed.add();
}

void post_callback(task& job, unique_function<std::error_code> callback) {
  post_callback(job.kept_runtime, job.level, [ended = task_ptr(&job), call = std::move(callback)] {
    dispose(*ended);
    if (call) call(status_of(*ended));
  });
}

/// The caller has a reference of its own.
void leave_queue(task& job) {
  job.runtime->queue_room.jobs.remove(job);
  job.runtime->queue_room.give_back();
  intrusive_ptr_release(&job);
}

[[gnu::noinline]] void finish(task& job) {
  engine& runtime = *job.runtime;
  job.keep_runtime();
  if (job.is_queued()) {
    runtime.timer.remove(job);
    job.stop.reset();
    // When the workers are far behind, callables would pile up with all that they have captured. So the job
    // keeps its place in the queue until its callable's turn comes.
    if (job.disposal.load() == task::disposal_state::due &&
        runtime.callbacks_waiting.load() >= runtime.queue_room.capacity()) {
      job.keeps_room = true;
    } else {
      leave_queue(job);
    }
  }
  std::vector<task_ptr> after;
  std::vector<task_ptr> followers;
  callback_list callbacks;
  std::shared_ptr<batcher> kind;
  bool awaited = false;
  {
    const std::lock_guard lock(job.guard);
    // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDelete): the caller keeps the job
    const bool lent = job.kind == verb::lease_then && job.control.was_entered();  // its leases let go
    if (!lent) std::ranges::for_each(job.holds, let_go);
    kind.swap(job.batch);
    after.swap(job.after);
    followers.swap(job.followers);
    callbacks.swap(job.callbacks);
    count_outcome(job);
    if (job.disposal.load() == task::disposal_state::done) {
      job.body = {};  // no user code: its destructor is trivial, or has run
    } else if (callbacks.empty()) {
      callbacks.emplace_back();
    }
    awaited = job.awaited;
    job.finished.store(true, awaited ? std::memory_order_seq_cst : std::memory_order_release);
  }
  if (awaited) job.changed.ring_all();
  if (job.outcome) drop_asker(job);
  for (const task_ptr& each : followers) resume(*each);
  for (auto& each : callbacks) post_callback(job, std::move(each));
}

/// Its launch is still releasing its claims.
[[gnu::cold, gnu::noinline]] void await_position(const task& job) {
  poll_until([&] { return bool{job.position.load()}; });
}

[[gnu::cold, gnu::noinline]] void fail_with_device(task& job) {
  auto cause = std::make_shared<const failure>(job.runtime->fault.cause().in(describe_fully(job)));
  const std::lock_guard lock(job.guard);
  job.outcome = std::move(cause);
}

}  // namespace

bool doom(task& doomed, errc reason) {
  const auto result = doomed.control.doom(reason);
  if (result == task_control::doomed::yours_to_end) fail_unrun(doomed, failure_of_doom(doomed));
  if (result == task_control::doomed::left_to_driver) doomed.changed.ring_all();
  return result != task_control::doomed::too_late;
}

void doom_all(const std::vector<task_ptr>& tasks, errc reason) {
  // All are doomed before any ends, since an ending lets those behind it go on.
  std::vector<task*> ours;
  for (const task_ptr& each : tasks) {
    if (each->control.doom(reason) == task_control::doomed::yours_to_end) ours.push_back(each.get());
  }
  for (const task_ptr& each : tasks) each->changed.ring_all();
  for (task* job : ours) fail_unrun(*job, failure_of_doom(*job));
}

[[gnu::noinline]] failure failure_of_doom(task& doomed) {
  const errc reason = doomed.control.reason();
  switch (reason) {
    case errc::device_lost:
      return doomed.runtime->fault.cause();
    case errc::out_of_memory: {
      const std::string figures = doomed.runtime->memory_waits.shortage_of(doomed);
      return {reason, figures.empty() ? "the memory that it needed was waiting for this job in turn"
                                      : figures + ", which wait for this job in turn"};
    }
    case errc::cancelled:
      return {reason, concat(doomed.is_queued() ? "cancel(), " : "",
                             "its stop token or shutdown_for ended it before it began")};
    case errc::shut_down:
      return {reason, "the runtime was destroyed while " + describe_wait(doomed)};
    default:
      return {reason, "the time limit passed while " + describe_wait(doomed)};
  }
}

void set_outcomes(task& ended, bool failed, bool body_ran) {
  for (use& each : ended.uses) {
    if (each.mode == access_mode::overwrite) {
      each.outcome = failed ? effect::mark : effect::clear;
    } else if (each.mode == access_mode::write && failed && (body_ran || !ended.droppable)) {
      each.outcome = effect::mark;
    }
  }
}

void resume_all(const ready_parties& ready) {
  for (const auto& each : ready) resume(static_cast<task&>(*each));
}

[[gnu::noinline]] void withdraw(task& refused) {
  engine& runtime = *refused.runtime;
  refused.keep_runtime();
  refused.control.doom(errc::busy);  // so that the lists that it is parked on pass it over
  refused.stop.reset();
  release_unused(refused, nullptr);
  const std::lock_guard lock(refused.guard);
  for (hold& each : refused.holds) {
    if (refused.copies_started) {
      for (const window_ptr& staging : each.staging) runtime.spares.keep(each.buffer->data, staging);
    }
    let_go(each);
  }
  refused.after.clear();
}

[[gnu::noinline]] failure_ptr fail_unrun(task& job, const failure& why) {
  job.runtime->fault.declare_if_fatal(why);
  job.control.doom(why.code);
  const bool overtaken = job.control.is_doomed() && job.control.reason() != why.code;
  auto cause =
      std::make_shared<const failure>((overtaken ? failure_of_doom(job) : why).in(describe_fully(job)));
  set_outcomes(job, true, false);
  release_unused(job, cause);
  {
    const std::lock_guard lock(job.guard);
    job.outcome = cause;
  }
  finish_on_host(job);
  return cause;
}

void end_host_turn(task& user, hold& held, const failure_ptr& cause) {
  if (user.runtime->checker != nullptr) checks::end_host_turn(user, held);
  const ending how = write_back(user, held, cause);
  ready_parties ready;
  held.target->release(held, how, ready);
  {
    const std::lock_guard lock(user.guard);
    if (how.cause && user.kind == verb::on_host && !user.outcome) user.outcome = how.cause;
    let_go(held);
  }
  resume_all(ready);
}

void finish_on_device(task_ptr retired, buffer_releases& buffers) {
  task& job = *retired;
  if (!job.position.load()) await_position(job);
  if (job.runtime->fault.struck(job.position.load())) fail_with_device(job);
  if (trace::enabled()) trace::device_work(job);
  // Most launches have had their handles dropped by now, and then there is nobody to tell.
  if (job.unique() && (!job.awaited || job.callbacks.empty())) {
    count_outcome(job);
    if (job.outcome) drop_asker(job);
    task::discard(std::move(retired), buffers);
  } else {
    buffers.flush();  // whoever hears of this end may count on the earlier jobs' memory
    finish(job);
  }
}

void finish_on_host(task& job) {
  finish(job);
  job.runtime->queue_room.serve();
  job.runtime->admissions.leave();
}

void drop_asker(task& job) noexcept {
  if (--job.askers != 0) [[likely]]
    return;
  const bool asked_for = job.outcome->code == errc::cancelled || job.outcome->code == errc::timed_out;
  if (!asked_for && !job.error_read.load() && !process::forked()) job.runtime->unseen.report(job.outcome);
}

void dispose(task& job) {
  auto due = task::disposal_state::due;
  if (!job.disposal.compare_exchange_strong(due, task::disposal_state::running)) return;
  if (job.keeps_room.exchange(false)) {
    leave_queue(job);
    job.runtime->queue_room.serve();  // NOLINT(clang-analyzer-cplusplus.NewDelete): the caller keeps the job
  }
  thread_record& self = this_thread();
  const engine* const before = std::exchange(self.serving, job.runtime);
  const thread_record* const runner = job.runner.exchange(&self);
  job.body = {};
  job.runner = runner;
  self.serving = before;
  job.disposal = task::disposal_state::done;
  job.changed.ring_all();
}

void add_callback(task& job, unique_function<std::error_code> callback) {
  std::unique_lock lock(job.guard);
  if (job.finished.load()) {
    lock.unlock();
    return post_callback(job, std::move(callback));
  }
  job.callbacks.push_back(std::move(callback));
  lock.unlock();
  expedite(job);
}

}  // namespace tasuki::detail
