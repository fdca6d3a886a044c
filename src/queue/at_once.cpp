#include "queue/at_once.hpp"

#include <array>
#include <cstddef>

#include "base/scope_exit.hpp"
#include "queue/call_scope.hpp"
#include "queue/calls.hpp"
#include "queue/endings.hpp"
#include "queue/engine.hpp"
#include "queue/execution.hpp"
#include "queue/trace.hpp"
#include "queue/transfers.hpp"

// A kernel launch leaves none of this code in the instruction cache, so each line of it is fetched anew for
// every job. The functions marked `cold` keep the rest in one piece.

namespace tasuki::detail {
namespace {

bool has_device_memory(storage& data) noexcept {
  if (data.settled_on_device(false)) [[likely]]
    return true;
  return !data.home(side::device).missing();
}

/// A buffer that is named twice fails at its own lock.
bool try_reserve(const engine& runtime, const flat_access& wanted) noexcept {
  tracked_buffer* const target = wanted.buffer->target();
  return target != nullptr && target->runtime.get() == &runtime && has_device_memory(target->data) &&
         target->order.try_reserve(wanted.mode != access_mode::read);
}

[[gnu::cold, gnu::noinline]] std::nullptr_t back_out(engine& runtime, lane* taken,
                                                     std::span<const flat_access> reserved) {
  for (const flat_access& each : reserved) each.buffer->target()->order.cancel_reservation();
  if (taken != nullptr) runtime.lanes.give_back(*taken);
  runtime.admissions.leave();
  return nullptr;
}

/// Admits the call, takes the thread's own lane and reserves the buffers. Null, with none of that done, if any
/// of it cannot be.
lane* reserve(const call& request, thread_record& self) {
  engine& runtime = request.runtime;
  lane* const own = runtime.lanes.own_lane(self);
  // A finding of checking mode comes before the call's claims.
  if (own == nullptr || self.in_body() || (runtime.checker != nullptr && self.holds_something())) [[unlikely]]
    return nullptr;
  self.spare_tasks.prepare(sizeof(task));
  if (!runtime.admissions.enter(self.number)) [[unlikely]]
    return nullptr;
  // Admission was a locked instruction, so either `exit` sees this call or this call sees `exit`.
  if (process::exiting() || runtime.fault.lost() || !own->try_take_quietly())
    return back_out(runtime, nullptr, {});
  if (!own->has_room()) return back_out(runtime, own, {});
  for (const flat_access& each : request.accesses) {
    if (!try_reserve(runtime, each)) return back_out(runtime, own, {request.accesses.data(), &each});
  }
  return own;
}

/// Makes the job and gives it what was reserved. It has a second reference, which `run` passes to the lane.
task_ptr enter(const call& request, thread_record& self, lane& own) noexcept {
  // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): `reserve` prepared its block
  task_ptr job = counted::adopt(new task(request, self, request.runtime.next_number(self)), 2);
  job->taken_lane = &own;
  job->placed = true;
  job->control.enter_unopposed();
  std::uint32_t argument = 0;
  for (const flat_access& each : request.accesses) {
    use& used = job->uses.add(use_of(each, argument++));
    job->holds.add(job.get(), each.buffer->target()->retain_from_stock(), &used);
  }
  // Only now, since other threads can reach the job as soon as it has one place.
  for (hold& each : job->holds) each.target->place_reserved(each);
  request.runtime.completer.notice_work();
  return job;
}

[[gnu::cold, gnu::noinline]] void run_in_full(task& job, const borrowed_body& body) {
  run_launch({&job, false}, body);
}

[[noreturn, gnu::cold, gnu::noinline]] void fail(task& job) {
  const task_ptr for_lane(&job, false);
  job.caller->body_lane = nullptr;
  ready_parties ready;
  const scope_exit wake([&] { resume_all(ready); });
  fail_entered(job, *job.taken_lane, ready);
}

/// The steps of `run_on_device` after the body, in the same order.
// NOLINTNEXTLINE(bugprone-exception-escape): only if the heap fails
void succeed(task& job, lane& on) noexcept {
  on.record();
  const mark position = on.publish({&job, false});
  on.give_back();
  ready_parties ready;
  for (hold& each : job.holds) each.target->release_reserved(each, position, ready);
  job.position.store(position, std::memory_order_release);
  job.runtime->lanes.offer(on);
  if (!ready.empty()) [[unlikely]]
    resume_all(ready);
}

void run(task& job, lane& on, const borrowed_body& body) {
  if (job.runtime->checker != nullptr || trace::enabled()) return run_in_full(job, body);
  std::array<view, task::few> views;
  view* next = views.data();
  for (const hold& each : job.holds) {
    *next++ = at_home(each, each.uses.front(), side::device);
    if (!is_steady(each, on.index())) return run_in_full(job, body);
  }
  job.caller->body_lane = &on;
  try {
    job.runtime->device->run(on.stream(), {body, views.data()});
  } catch (...) {
    fail(job);
  }
  job.caller->body_lane = nullptr;
  succeed(job, on);
}

}  // namespace

task_ptr launch_at_once(const call& request, const borrowed_body& body) {
  if (request.accesses.size() <= task::few && is_plain(request.options)) [[likely]] {
    const call_scope scope;
    if (lane* const own = reserve(request, scope.self)) [[likely]] {
      task_ptr job = enter(request, scope.self, *own);
      run(*job, *own, body);
      return job;
    }
  }
  return launch_in_turn(request, body);
}

}  // namespace tasuki::detail
