#include "sched/endings.hpp"

#include <utility>

#include "sched/describe.hpp"
#include "sched/member_pool.hpp"
#include "sched/other_runtimes.hpp"
#include "sched/paging.hpp"
#include "sched/places.hpp"
#include "sync/polling.hpp"

namespace tasuki::detail {
namespace {

using flag = task::flag;

/// Takes the task out of everything that it waits in or has taken.
void release_unused(task& ended, const failure_ptr& cause) {
  scheduler& runtime = ended.runtime();
  if (const auto& group = ended.facts().group; group && ended.state().reason() == errc::timed_out)
    group->note_wait(ended.facts().created);
  if (ended.own().is_in_flight) leave_flight(ended);  // first, since it must leave that line under its lock
  ended.leave_list();
  if (const auto batch = std::exchange(ended.work().parked_with, nullptr)) batch->job_left();
  if (ended.facts().is_queued() && ended.state().is_woken()) ended.unschedule();
  runtime.memory_waits.leave(ended.memory_ticket());
  if (ended.pool() != nullptr) leave_pool(ended);
  drop_pages(ended);
  if (stream_slot* const taken = std::exchange(ended.own().taken, nullptr)) runtime.streams.give_back(*taken);
  if (!ended.own().placed) return;
  wake_set ready;
  for (buffer_claim& each : ended.claims()) each.target->release(each, {.cause = cause}, ready);
  wake_all(ready);
}

void count_outcome(task& job, const failure_ptr& outcome) {
  scheduler::counters& counts = job.runtime().counts;
  if (const auto& group = job.facts().group) [[unlikely]]
    group->count_job(outcome ? outcome->code : errc{});
  if (!outcome) return counts.succeeded.add_one_for(job.position() ? job.position().slot() : own_core());
  if (outcome->code == errc::cancelled) return counts.cancelled.add();
  if (outcome->code == errc::timed_out) return counts.timed_out.add();
  counts.failed.add();
}

/// The caller has a reference of its own.
void leave_queue(task& job) {
  job.runtime().queued_jobs.remove(job);
  give_back_room(job);
  intrusive_ptr_release(&job);
}

void destroy_callable(task& job) {
  scheduler& runtime = job.runtime();
  if (job.state().clear(flag::keeps_room)) {
    leave_queue(job);
    runtime.room.serve();
  }
  thread_record& self = this_thread();
  const workers* const before = std::exchange(self.serving, &runtime.host_work);
  // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDelete): the caller keeps the job
  const thread_record* const runner = job.set_runner(&self);
  job.work().body = {};
  job.set_runner(runner);
  self.serving = before;
  job.state().clear(flag::has_callable);
  job.changed().notify_all();
}

void withdraw_disposal(task& job) {
  if (const runnable_ptr posted = job.exchange_disposal(nullptr))
    job.runtime().host_work.withdraw_callback(*posted, job.facts().level);
}

[[gnu::noinline]] void post_disposal(task& job) {
  const auto on_worker = [ended = task_ptr(&job)] {
    ended->exchange_disposal(nullptr);
    dispose(*ended);
  };
  const runnable_ptr posted =
      job.runtime().host_work.make_callback(job.keep_runtime(), {std::in_place, on_worker}, job.group());
  job.exchange_disposal(posted);
  workers::post(*posted, job.facts().level);
  // Whoever disposes of it says so first and looks in the queue second, so one of us takes it out.
  if (job.state().has(flag::disposal_due)) return;
  job.exchange_disposal(nullptr);
  job.runtime().host_work.withdraw_callback(*posted, job.facts().level);
}

[[gnu::noinline]] void post_callback(task& job, job_callback callback) {
  job.runtime().host_work.post_callback(
      job.keep_runtime(), job.facts().level,
      [ended = task_ptr(&job), call = std::move(callback)] {
        dispose(*ended);
        call(status_of(*ended));
      },
      job.group());
}

[[gnu::noinline]] void finish_queued(task& job) {
  scheduler& runtime = job.runtime();
  task::queued_work& work = job.work();
  if (job.facts().deadline != never) runtime.deadlines.cancel(work.expiry);
  job.own().stop.reset();
  work.kind.reset();
  const bool needs_worker = job.state().has(flag::disposal_due);
  if (!job.state().has(flag::has_callable)) work.body = {};  // its destructor is trivial
  // When the workers are far behind, callables would pile up with all that they have captured. So the job
  // keeps its place in the queue until its callable's turn comes.
  if (needs_worker && runtime.host_work.callbacks_waiting() >= runtime.room.capacity()) {
    job.state().set(flag::keeps_room);
  } else {
    leave_queue(job);
  }
}

[[gnu::noinline]] void finish(task& job, wake_set& ready) {
  job.keep_runtime();
  if (job.facts().is_queued()) finish_queued(job);
  // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDelete): the caller keeps the job
  task::aftermath left = job.finish(count_outcome, ready);
  if (job.outcome()) drop_asker(job);
  if (left.callbacks.empty() && job.state().has(flag::disposal_due)) post_disposal(job);
  for (job_callback& each : left.callbacks) post_callback(job, std::move(each));
}

/// The thread that enqueued it is about to publish it.
[[gnu::noinline]] void await_position(const task& job) {
  poll_until([&] { return bool{job.position()}; });
}

}  // namespace

bool abort_task(task& unwanted, errc reason) {
  const auto result = unwanted.state().abort(reason);
  if (result == task_state::aborted::yours_to_end) fail_unrun(unwanted, failure_of_abort(unwanted));
  if (result == task_state::aborted::left_to_owner) unwanted.changed().notify_all();
  return result != task_state::aborted::too_late;
}

void abort_all(const std::vector<task_ptr>& tasks, errc reason) {
  std::vector<task*> ours;
  for (const task_ptr& each : tasks) {
    if (each->state().abort(reason) == task_state::aborted::yours_to_end) ours.push_back(each.get());
  }
  for (const task_ptr& each : tasks) each->changed().notify_all();
  for (task* job : ours) fail_unrun(*job, failure_of_abort(*job));
}

void abort_queued_jobs(scheduler& runtime, errc reason, std::vector<task_ptr> with_them) {
  runtime.fate_of_queued = reason;
  for (task_ptr& job : runtime.queued_jobs.all()) with_them.push_back(std::move(job));
  abort_all(with_them, reason);
}

[[gnu::noinline]] void withdraw(task& refused) {
  refused.keep_runtime();
  refused.state().abort(errc::busy);  // so that nobody takes it for a call that still waits
  refused.own().stop.reset();
  if (refused.facts().group && refused.state().reason() == errc::timed_out)
    refused.facts().group->count_late_call();
  release_unused(refused, nullptr);
  for (buffer_claim& each : refused.claims()) {
    if (refused.own().copies_started && each.staging)
      refused.runtime().spares.keep(each.buffer->data, each.staging);
    refused.let_go(each);
  }
  refused.take_predecessors();
}

[[gnu::noinline]] failure_ptr fail_unrun(task& job, const failure& why) {
  job.runtime().health.declare_if_fatal(why);
  job.state().abort(why.code);
  const bool overtaken = job.state().is_aborted() && job.state().reason() != why.code;
  auto cause =
      std::make_shared<const failure>((overtaken ? failure_of_abort(job) : why).in(describe_fully(job)));
  job.set_effects(true, false);
  release_unused(job, cause);
  job.fail(cause);
  finish_on_host(job);
  return cause;
}

void end_turn(task& user, buffer_claim& held, ending how, const failure_ptr& cause) {
  user.runtime().observers.tell(&observer::turn_ends, user, held);
  if (cause) how.cause = cause;
  if (how.cause && user.facts().kind == verb::on_host) user.fail(how.cause);
  wake_set ready;
  held.target->release(held, how, ready);
  user.let_go(held);
  wake_all(ready);
}

void end_host_turn(task& user, buffer_claim& held, const failure_ptr& cause) {
  scheduler& runtime = user.runtime();
  runtime.observers.tell(&observer::host_turn_ends, held);
  ending how{.used = true};
  // Once the runtime has stopped, nothing can read the buffer again.
  if (held.staging && held.exclusive && !process::exiting() && runtime.gate.extend()) {
    how = runtime.copies.write_back(held, this_thread().streams);
    runtime.gate.leave();
  }
  if (how.cause) how.cause = std::make_shared<failure>(how.cause->in(describe(user)));
  end_turn(user, held, how, cause);
}

void finish_on_host(task& job) {
  scheduler& runtime = job.runtime();
  wake_set ready;
  finish(job, ready);
  wake_all(ready);
  runtime.room.serve();
  runtime.gate.leave();
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): this may be the last reference
void finish_on_device(task_ptr retired, bool lost, wake_set& ready) {
  task& job = *retired;
  if (!job.position()) [[unlikely]]
    await_position(job);
  if (lost) [[unlikely]]
    job.fail(std::make_shared<const failure>(job.runtime().health.cause().in(describe_fully(job))), true);
  if (job.state().has(flag::provisional)) [[unlikely]]
    confirm(job, ready);
  job.runtime().observers.tell(&observer::device_work_ended, job);
  if (job.pool() != nullptr) [[unlikely]]
    leave_pool(job);
  if (job.own().is_in_flight) [[unlikely]]
    leave_flight(job);
  if (job.own().uses_pages) [[unlikely]]
    drop_pages(job);
  // Most launches have had their handles dropped by now, and then there is nobody to tell.
  if (job.unique() && !job.state().has(flag::awaited) && !job.outcome()) [[likely]]
    return count_outcome(job, nullptr);
  finish(job, ready);
}

void drop_asker(task& job) noexcept {
  if (!job.drop_asker()) [[likely]]
    return;
  const errc code = job.outcome()->code;
  const bool asked_for = code == errc::cancelled || code == errc::timed_out;
  if (!asked_for && !job.state().has(flag::error_read) && !process::forked())
    job.runtime().unseen.report(job.outcome());
}

void dispose(task& job) {
  if (!job.state().clear(flag::disposal_due)) return;
  destroy_callable(job);
  withdraw_disposal(job);
}

void add_callback(task& job, job_callback callback) {
  if (job.add_callback(callback)) return job.expedite();
  post_callback(job, std::move(callback));
}

}  // namespace tasuki::detail
