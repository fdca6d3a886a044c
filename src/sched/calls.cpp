#include "sched/calls.hpp"

#include <array>
#include <functional>
#include <utility>

#include "base/scope_exit.hpp"
#include "sched/describe.hpp"
#include "sched/endings.hpp"
#include "sched/execution.hpp"
#include "sched/leases.hpp"
#include "sched/member_pool.hpp"
#include "sched/places.hpp"
#include "sched/progress.hpp"
#include "sched/waiting.hpp"

namespace tasuki::detail {
namespace {

/// Ties a task to the steps that queues and streams take for it.
class scheduled_task final : public task {
 public:
  scheduled_task(scheduler& runtime, const call& request, verb called, thread_record& calling_thread)
      : task(runtime, request, called, calling_thread) {}

  void run(wake_set& ready) override { run_queued(*this, ready); }

  // NOLINTNEXTLINE(bugprone-exception-escape): only if the heap fails
  [[gnu::flatten]] void complete(bool lost, wake_set& ready) noexcept override {
    finish_on_device({this, false}, lost, ready);  // the stream's reference
  }
};

/// A call in progress on its caller's thread, which owns its task. Unless the task is handed on, it is
/// withdrawn however the call ends.
class open_call {
 public:
  open_call(const call_scope& scope, scheduler& runtime, const call& request, verb kind)
      : scope_(scope), runtime_(runtime), request_(request), kind_(kind) {}
  open_call(const open_call&) = delete;
  open_call& operator=(const open_call&) = delete;

  ~open_call() {  // NOLINT(bugprone-exception-escape): only if the heap fails
    if (task_) [[unlikely]]
      withdraw(*task_);
    if (admitted_) runtime_.gate.leave();
  }

  /// Checks the call and takes it to where it can run, or for a queued one to where it has room. False if
  /// refused.
  bool prepare(bool needs_room = true) {
    try {
      begin();
      return kind_ >= verb::submit ? !needs_room || take_room() : reach_turn();
    } catch (const failure& why) {
      return refuse(why);
    }
  }

  /// For a step after `prepare` whose failure refuses the call, of a verb that has no `try_` form.
  void take_step(function_ref<> step) {
    try {
      step();
    } catch (const failure& why) {
      refuse(why);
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
    if (self.in_body() && kind_ != verb::make_buffer && (request_.refused == nullptr || kind_ < verb::submit)) {
      throw failure(errc::unsupported,
                    "inside a body the only verbs allowed are try_submit, try_on_host and try_lease_then, "
                    "which queue a job and never wait");
    }
    runtime_.admit(self);
    admitted_ = true;
    // Admission was a locked instruction, so either `exit` sees this call or this call sees `exit`.
    if (process::exiting()) process::refuse_for_exit();
    task_ = counted::adopt<task>(new scheduled_task(runtime_, request_, kind_, self));
    if (request_.pool != nullptr) [[unlikely]]
      name_pool(*request_.pool);
    runtime_.observers.tell(&observer::call_begins, *task_);
    if (request_.options.stop.stop_possible()) [[unlikely]]
      watch_stop_token();
  }

  [[gnu::noinline]] void name_pool(const std::shared_ptr<member_pool>& named) {
    if (!named) throw failure(errc::invalid_argument, "the pool is an empty handle");
    if (named->runtime.get() != &runtime_)
      throw failure(errc::invalid_argument, describe(*named) + " belongs to another runtime");
    task_->exchange_pool(named);
  }

  [[gnu::noinline]] void watch_stop_token() {
    const auto on_stop = [stopped = task_.get()] {
      if (process::forked()) return;
      const no_cancellation uncancellable;
      const task_ptr kept(stopped);  // ending the task destroys this callback
      abort_task(*kept, errc::cancelled);
    };
    task_->own().stop = std::make_unique<stop_callback<std::function<void()>>>(request_.options.stop, on_stop);
  }

  [[gnu::noinline]] bool take_room() {
    tenant* const group = task_->facts().group.get();
    if (group != nullptr && !try_take_place(runtime_, *group, group->pending) &&
        !await_place(group->pending, wait_reason::pending))
      return false;
    scope_exit give_back([&] {
      if (group != nullptr) group->pending.leave(*task_);
    });
    const auto try_take = [&] { return runtime_.room.try_take(task_->group()); };
    // Each query slows the dispatchers' launches. So at a large queue, a caller that can wait only retires what
    // is known to have ended, such as a job that its lease has waited for.
    const bool polls = runtime_.room.is_small() || !task_->facts().is_patient();
    const auto after_retiring = [&] {
      polls ? runtime_.streams.poll_all() : runtime_.streams.retire_known();
      return try_take();
    };
    if (!try_take() && !after_retiring() && !await_place(runtime_.room, wait_reason::room)) return false;
    give_back.dismiss();
    return true;
  }

  bool await_place(queue_limit& places, wait_reason reason) {
    if (!task_->facts().may_wait) return give_up(reason);
    scope_exit leave([&] { places.leave(*task_); });
    await({.reason = reason});
    leave.dismiss();
    task_->note_wait(wait_reason::none);
    return true;
  }

  bool reach_turn() {
    for (;;) {
      if (task_->state().is_aborted()) [[unlikely]]
        throw failure_of_abort(*task_);
      const obstacle next = advance(*task_);
      if (!next) [[likely]]
        break;
      if (!task_->facts().may_wait) return give_up(next.reason);
      await(next);
    }
    if (!task_->start()) [[unlikely]]
      throw failure_of_abort(*task_);
    task_->own().stop.reset();
    return true;
  }

  /// Returns when the obstacle may have gone, and throws if the wait ends any other way.
  [[gnu::noinline]] void await(const obstacle& at) {
    task& own = *task_;
    if (scope_.self.in_body()) {  // only make_buffer gets here
      const std::string need = at.reason == wait_reason::pages
                                   ? "evictable pages must make way first"
                                   : runtime_.memory_waits.shortage_of(own.memory_ticket());
      throw failure(errc::out_of_memory, need + ", and a body cannot wait");
    }
    const bool for_room = at.reason == wait_reason::room || at.reason == wait_reason::pending;
    const auto ready = [&own, for_room] {
      return own.state().is_woken() || own.state().is_aborted() || own.runtime().health.lost() ||
             (for_room && own.runtime().gate.closed());
    };
    const auto has_reached = [&] {
      return runtime_.streams.of(at.event).seems_to_have_reached(at.event.sequence());
    };
    bool parked = false;
    const auto park_it = [&] {
      parked = true;
      park(own, at);
    };
    if (at.event) runtime_.streams.of(at.event).tidy();
    const bool in_time =
        block({runtime_, for_room ? wait::goal::room : wait::goal::turn, &own, own.changed(), ready,
               own.facts().deadline, own.facts().where, scope_.uncancellable.was_enabled()},
              {.poll_device = at.event ? function_ref<bool>(has_reached) : function_ref<bool>(),
               .ask_for_wake = park_it,
               .is_imminent = at.reason == wait_reason::claims || at.reason == wait_reason::no_stream});
    if (!parked) return;
    if (!in_time) own.state().abort(errc::timed_out);
    if (own.state().is_aborted()) throw failure_of_abort(own);
    runtime_.health.check();
    if (!own.state().take_wake()) throw failure(errc::shut_down, "the runtime was shut down meanwhile");
  }

  bool give_up(wait_reason reason) const noexcept {  // NOLINT(modernize-use-nodiscard)
    using enum wait_reason;
    const bool is_in_use = reason == claims || reason == predecessor || reason == device || reason == member;
    request_.refused->code = is_in_use ? errc::busy : errc::overloaded;
    if (const auto& group = task_->facts().group; group && !is_in_use) group->count_overload();
    return false;
  }

  [[gnu::noinline]] bool refuse(const failure& why) {
    runtime_.health.declare_if_fatal(why);
    const bool inherits = kind_ == verb::launch && why.code == errc::dependency_failed;
    if (inherits && task_->state().abort(why.code) == task_state::aborted::too_late)
      return refuse(failure_of_abort(*task_));
    failure_ptr reported;
    if (inherits) {
      // This is a job that failed, as it would have in the queue, so its failure goes on to what it was to
      // write.
      task_->own().stop.reset();
      reported = fail_unrun(*hand_on(true), why);
    } else {
      const std::string context = task_ ? describe_fully(*task_) : describe_call(kind_, request_);
      reported = std::make_shared<failure>(why.in(context));
    }
    if (request_.refused == nullptr || is_misuse(why.code)) throw reported->to_error();
    *request_.refused = {reported->code, std::make_exception_ptr(reported->to_error())};
    return false;
  }

  const call_scope& scope_;
  scheduler& runtime_;
  const call& request_;
  verb kind_;
  task_ptr task_;
  bool admitted_ = false;
};

/// For a call that has room, which it gives back if moving the callable throws.
void take_body(task& job, const body_source& body) {
  scope_exit give_back([&] {
    give_back_room(job);
    job.runtime().room.serve();
  });
  job.work().body = body.take(body.object);
  give_back.dismiss();
  if (body.trivial_destructor) return;
  job.state().set(task::flag::has_callable);
  job.state().set(task::flag::disposal_due);
}

/// For a job that has just been placed. The caller gives it up.
void enter_queue(const task_ptr& job, bool granted) {
  scheduler& runtime = job->runtime();
  task::queued_work& work = job->work();
  batch_inlet* const inlet = work.kind.get();  // the caller has a handle
  runtime.queued_jobs.add(*task_ptr(job).detach(), job->facts().thread_number);
  if (job->facts().deadline != never)
    work.expiry =
        runtime.deadlines.call_at(job->facts().deadline, [job] { abort_task(*job, errc::timed_out); });
  // Whoever aborts all queued jobs says so first and looks at the list second, so one of us catches this job.
  if (const errc reason = runtime.fate_of_queued.load(); reason != errc{}) job->state().abort(reason);

  // Such a job is all but sure to be ready, which its batch checks anyway.
  const bool goes_to_batch = granted && inlet != nullptr && job->after().empty() && !job->facts().when_ready;
  if (goes_to_batch) {
    job->note_wait(wait_reason::batch);
  } else if (granted) {
    job->wake();
  }
  if (release(*job) && goes_to_batch) inlet->add(*job);
}

}  // namespace

task_ptr start_launch(scheduler& runtime, const call& request, const call_scope& scope) {
  open_call opened(scope, runtime, request, verb::launch);
  return opened.prepare() ? opened.hand_on(true) : nullptr;
}

// A kernel launch leaves little of this in the instruction cache, so it is inlined into one piece. The steps
// that a launch rarely takes are marked `noinline`.
[[gnu::flatten, gnu::hot]] task_ptr launch_job(scheduler& runtime, const call& request,
                                               const borrowed_body& body) {
  const call_scope scope;
  open_call opened(scope, runtime, request, verb::launch);
  if (!opened.prepare()) [[unlikely]]
    return nullptr;
  task_ptr job = opened.hand_on(true);
  wake_set ready;
  const scope_exit wake([&] { wake_all(ready); });
  run_on_device(job, body, ready);
  return job;
}

task_ptr queue_job(scheduler& runtime, const call& request, verb kind, const body_source& body,
                   std::shared_ptr<batch_inlet> batch_kind) {
  const call_scope scope;
  open_call opened(scope, runtime, request, kind);
  if (!opened.prepare()) [[unlikely]]
    return nullptr;
  take_body(opened.subject(), body);
  task_ptr job = opened.hand_on(true);
  job->work().kind = std::move(batch_kind);
  enter_queue(job, place(*job));
  return job;
}

std::pair<task_ptr, task_ptr> queue_loan(scheduler& source, const call& lending, const body_source& lend,
                                         scheduler& target, const call& borrowing, verb kind,
                                         const body_source& use) {
  const call_scope scope;
  open_call lender(scope, source, lending, verb::lease_then);
  open_call borrower(scope, target, borrowing, kind);
  lender.prepare(false);
  borrower.prepare();
  source.room.take_regardless();
  take_body(lender.subject(), lend);
  take_body(borrower.subject(), use);
  const std::array both{lender.hand_on(true), borrower.hand_on(true)};
  both[0]->lend_to(*both[1]);

  const auto claim_of = [&](bool second) { return std::ref<claim>(both[second ? 1 : 0]->claims().front()); };
  const bool swapped = both[0]->claims().front().buffer->id > both[1]->claims().front().buffer->id;
  std::array claims{claim_of(swapped), claim_of(!swapped)};
  for (const task_ptr& each : both)
    ++each->ungranted();  // so that this thread learns whether it is to wake them
  resource::place<std::reference_wrapper<claim>>(claims, true);
  for (const task_ptr& each : both) {
    each->own().placed = true;
    enter_queue(each, --each->ungranted() == 0);
  }
  return {both[0], both[1]};
}

void take_lease(scheduler& runtime, const call& request, std::span<lease_ref> granted) {
  const call_scope scope;
  open_call opened(scope, runtime, request, verb::lease);
  if (!opened.prepare()) [[unlikely]]
    return;
  const task_ptr lease = opened.hand_on(false);
  begin_host_turn(*lease);
  grant_leases(*lease, granted);
}

void take_device_lease(scheduler& runtime, const call& request, stream_id foreign,
                       std::span<lease_ref> granted) {
  const call_scope scope;
  open_call opened(scope, runtime, request, verb::lease_on);
  opened.prepare();
  opened.take_step([&] { enqueue_for_lease(&opened.subject()); });
  const task_ptr lease = opened.hand_on(false);
  const auto turn = std::make_shared<device_turn>(lease, foreign);
  turn->begin();
  lease->take_predecessors();
  grant_leases(*lease, granted, turn);
}

void allocate_eagerly(scheduler& runtime, const call& request) {
  const call_scope scope;
  open_call opened(scope, runtime, request, verb::make_buffer);
  if (opened.prepare()) opened.subject().claims().front().buffer->data.initialize();
}

}  // namespace tasuki::detail
