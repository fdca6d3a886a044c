#include "queue/calls.hpp"

#include <mutex>

#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "queue/batcher.hpp"
#include "queue/call_scope.hpp"
#include "queue/checks.hpp"
#include "queue/describe.hpp"
#include "queue/endings.hpp"
#include "queue/engine.hpp"
#include "queue/execution.hpp"
#include "queue/graph_cache.hpp"
#include "queue/leases.hpp"
#include "queue/progress.hpp"
#include "queue/trace.hpp"
#include "queue/transfers.hpp"
#include "queue/waiting.hpp"

namespace tasuki::detail {
namespace {

/// A call in progress on its caller's thread, which drives its task. Unless the task is handed on, it is
/// withdrawn however the call ends.
class open_call {
 public:
  open_call(const call& request, verb kind) : request_(request), kind_(kind) {}
  open_call(const open_call&) = delete;
  open_call& operator=(const open_call&) = delete;

  ~open_call() {  // NOLINT(bugprone-exception-escape): only if the heap fails
    if (task_) [[unlikely]]
      withdraw(*task_);
    if (admitted_) request_.runtime.admissions.leave();
  }

  /// Checks the call and takes it to where it can run, or for a queued one to where it has room. False if
  /// refused.
  bool prepare() {
    try {
      begin();
      return task_->is_queued() ? take_room() : reach_turn();
    } catch (const failure& why) {
      return refuse(why);
    }
  }

  task& subject() noexcept { return *task_; }

  /// A job stays counted until it ends. A lease does not hold up a shutdown.
  task_ptr hand_on(bool as_job) noexcept {
    admitted_ = !as_job;
    return std::move(task_);
  }

 private:
  void begin() {
    thread_record& self = scope_.self;
    const bool allowed_in_body = request_.refused != nullptr && kind_ >= verb::submit;
    if (self.in_body() && !allowed_in_body && kind_ != verb::make_buffer) {
      throw failure(errc::unsupported,
                    "inside a body the only verbs allowed are try_submit, try_on_host and try_lease_then");
    }
    if (self.in_body() && allowed_in_body) leave_capture("no job can be queued");  // no replay would queue it
    request_.runtime.admit(self);
    admitted_ = true;
    // Admission was a locked instruction, so either `exit` sees this call or this call sees `exit`.
    if (process::exiting()) process::refuse_for_exit();
    task_ = counted::adopt(new task(request_, kind_, self, request_.runtime.next_number(self)));
    if (request_.runtime.checker != nullptr) checks::look_for_reentrant_read(*task_);
    if (request_.options.stop.stop_possible()) {
      task_->stop = std::make_unique<std::stop_callback<task::on_stop>>(request_.options.stop,
                                                                        task::on_stop{task_.get()});
    }
  }

  bool take_room() {
    room& queue = request_.runtime.queue_room;
    if (queue.try_take()) return true;
    request_.runtime.lanes.poll_all();
    if (queue.try_take()) return true;
    if (!task_->may_wait) return give_up({.what = obstacle::kind::room});
    scope_exit leave([&] { queue.leave_line(*task_); });
    await({.what = obstacle::kind::room});
    leave.dismiss();
    return true;
  }

  bool reach_turn() {
    for (;;) {
      if (task_->control.is_doomed()) throw failure_of_doom(*task_);
      const obstacle next = advance(*task_);
      if (!next) break;
      if (!task_->may_wait) return give_up(next);
      await(next);
    }
    if (!task_->control.enter()) throw failure_of_doom(*task_);
    task_->stop.reset();
    return true;
  }

  /// Returns when the obstacle may have gone, and throws if the wait ends any other way.
  void await(const obstacle& at) {
    task& own = *task_;
    engine& runtime = request_.runtime;
    if (own.caller->in_body()) {  // only make_buffer gets here
      throw failure(errc::out_of_memory, runtime.memory_waits.shortage_of(own) + ", and a body cannot wait");
    }
    const bool for_room = at.what == obstacle::kind::room;
    const wait for_what{runtime,
                        for_room ? wait::goal::room : wait::goal::turn,
                        &own,
                        own.changed,
                        [&own, for_room] {
                          return own.resumed.load() || own.control.is_doomed() || own.runtime->fault.lost() ||
                                 (for_room && own.runtime->admissions.closed());
                        },
                        own.deadline,
                        own.where,
                        scope_.uncancellable.was_enabled()};
    waiter waiting(for_what);
    if (at.event) {
      lane& on = runtime.lanes.of(at.event);
      on.tidy();
      if (waiting.spin_on_device([&] { return on.seems_to_have_reached(at.event.sequence()); })) return;
    }
    park(own, at);
    const bool imminent = at.what == obstacle::kind::claims || at.what == obstacle::kind::no_lane;
    if (!(imminent && waiting.spin()) && !waiting.sleep()) own.control.doom(errc::timed_out);
    runtime.wakes.help();
    if (own.control.is_doomed()) throw failure_of_doom(own);
    runtime.fault.check();
    if (!own.resumed.exchange(false)) throw failure(errc::shut_down, "the runtime was shut down meanwhile");
  }

  bool give_up(const obstacle& at) const noexcept {  // NOLINT(modernize-use-nodiscard)
    using enum obstacle::kind;
    request_.refused->code =
        at.what == claims || at.what == predecessor || at.what == device ? errc::busy : errc::overloaded;
    return false;
  }

  bool refuse(const failure& why) {
    request_.runtime.fault.declare_if_fatal(why);
    failure_ptr reported;
    if (kind_ == verb::launch && why.code == errc::dependency_failed) {
      // This is a job that failed, as it would have in the queue, so its failure goes on to what it was to
      // write.
      task_->stop.reset();
      reported = fail_unrun(*hand_on(true), why);
    } else {
      const std::string context = task_ ? describe_fully(*task_) : describe_call(kind_, request_);
      reported = std::make_shared<failure>(why.in(context));
    }
    if (request_.refused == nullptr || is_misuse(why.code)) throw reported->to_error();
    *request_.refused = {reported->code, std::make_exception_ptr(reported->to_error())};
    return false;
  }

  const call_scope scope_;
  const call& request_;
  verb kind_;
  task_ptr task_;
  bool admitted_ = false;
};

void check_kind(const call& request, verb called, const batcher* kind) {
  check_handle(request, called, "the batch kind", kind != nullptr ? kind->runtime.get() : nullptr);
}

bool seems_over(const task& job) {
  const mark position = job.position.load();
  if (job.finished.load() || !position || process::exiting()) return job.finished.load();
  return job.runtime->lanes.of(position).seems_to_have_reached(position.sequence());
}

}  // namespace

void check_handle(const call& request, verb called, const char* what, const engine* owner) {
  if (owner == &request.runtime) return;
  throw error(errc::invalid_argument,
              concat(describe_call(called, request), ": ", what,
                     owner == nullptr ? " is an empty handle" : " belongs to another runtime"));
}

[[gnu::noinline]] task_ptr launch_in_turn(const call& request, const borrowed_body& body) {
  open_call opened(request, verb::launch);
  if (!opened.prepare()) return nullptr;
  task_ptr job = opened.hand_on(true);
  run_launch(job, body);
  return job;
}

task_ptr launch_in_batch(const call& request, const body_source& body) {
  check_kind(request, verb::launch, body.batch->get());
  owned_body item_writer = body.take(body.object);
  open_call opened(request, verb::launch);
  if (!opened.prepare()) return nullptr;
  task_ptr job = opened.hand_on(true);
  job->body = std::move(item_writer);
  (*body.batch)->launches.launch(*job);

  std::unique_lock lock(job->guard);
  const failure_ptr cause = job->outcome;
  lock.unlock();
  if (cause && cause->exception) std::rethrow_exception(cause->exception);
  if (cause) throw cause->to_error();
  return job;
}

task_ptr enqueue(const call& request, verb kind, const body_source& body) {
  engine& runtime = request.runtime;
  if (body.batch != nullptr) check_kind(request, kind, body.batch->get());
  open_call opened(request, kind);
  if (!opened.prepare()) return nullptr;
  scope_exit give_back([&] {
    runtime.queue_room.give_back();
    runtime.queue_room.serve();
  });
  opened.subject().body = body.take(body.object);  // moving a user's callable may throw
  give_back.dismiss();

  task_ptr job = opened.hand_on(true);
  if (body.batch != nullptr) job->batch = *body.batch;
  if (!body.trivial_destructor) job->disposal = task::disposal_state::due;
  const bool granted = place(*job);
  runtime.queue_room.jobs.add(*task_ptr(job).detach(), job->caller->number);
  runtime.timer.add(*job);
  // Whoever dooms all queued jobs says so first and looks at the list second, so one of us catches this job.
  if (const errc reason = runtime.fate_of_queued.load(); reason != errc{}) job->control.doom(reason);

  if (!set_down(*job)) return job;
  if (granted && body.batch != nullptr && request.options.after.empty() && !job->when_ready) {
    (*body.batch)->add(*job);  // it is all but sure to be ready, which its batch checks anyway
  } else if (granted || job->unblock()) {
    runtime.dispatch.push(*job);
  }
  return job;
}

void take_lease(const call& request, std::span<lease_ref> granted) {
  open_call opened(request, verb::lease);
  if (!opened.prepare()) return;
  const task_ptr lease = opened.hand_on(false);
  if (trace::enabled()) lease->entered_at = clock::now();
  commit(*lease);
  if (request.runtime.checker != nullptr && !request.options.in_place) checks::begin_host_turn(*lease);
  grant_leases(*lease, granted);
}

void allocate_eagerly(const call& request) {
  open_call opened(request, verb::make_buffer);
  if (opened.prepare()) opened.subject().holds.front().buffer->data.initialize();
}

bool poll_job(task& job) {
  if (job.finished.load()) return true;
  const mark position = job.position.load();
  if (!position || process::exiting() || !job.runtime->lanes.poll(position)) return false;
  // Another thread is retiring it at this moment.
  poll_until([&] { return job.finished.load(); });
  return true;
}

bool await_job(task& job, time_point deadline, std::source_location where) {
  const call_scope scope;
  const auto block_until = [&](std::function<bool()> ready, bool on_device) {
    const wait for_what{*job.runtime,
                        wait::goal::job_end,
                        &job,
                        job.changed,
                        std::move(ready),
                        deadline,
                        where,
                        scope.uncancellable.was_enabled()};
    waiter waiting(for_what);
    if (on_device && waiting.spin_on_device([&] { return seems_over(job) && poll_job(job); })) return true;
    expedite(job);
    return waiting.sleep();
  };
  try {
    if (this_thread().in_body()) throw failure(errc::unsupported, "a body must not wait");
    if (!poll_job(job) && !block_until([&job] { return job.finished.load(); }, true)) return false;
    dispose(job);
    const auto disposed = [&job] { return job.disposal.load() == task::disposal_state::done; };
    return disposed() || job.runner.load() == &this_thread() || block_until(disposed, false);
  } catch (const failure& why) {
    throw why.in(concat("wait at ", to_text(where), " for ", describe(job))).to_error();
  }
}

}  // namespace tasuki::detail
