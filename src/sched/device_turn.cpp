#include "sched/device_turn.hpp"

#include <utility>

#include "base/scope_exit.hpp"
#include "sched/describe.hpp"
#include "sched/endings.hpp"
#include "sched/paging.hpp"
#include "sched/places.hpp"

namespace tasuki::detail {
namespace {

void drain(backend& device, stream_id foreign) {
  try {
    device.drain(foreign);
  } catch (const failure& fatal) {
    throw failure(errc::device_lost, fatal.text);
  }
}

/// Null if the step succeeds.
template <class Step>
failure_ptr failure_of(task& lease, Step step) {
  try {
    step();
    return nullptr;
  } catch (const failure& why) {
    lease.runtime().health.declare_if_fatal(why);
    return std::make_shared<const failure>(why.in(describe_fully(lease)));
  }
}

}  // namespace

void rejoin(backend& device, stream_slot& on, stream_id foreign) {
  try {
    on.bridge(foreign, on.stream());
  } catch (const failure& refused) {
    if (refused.code == errc::device_lost) throw;
    drain(device, foreign);
  }
}

device_turn::device_turn(task_ptr lease, stream_id foreign_stream)
    : foreign(foreign_stream), lease_(std::move(lease)) {
  if (lease_->own().is_in_flight) lease_->facts().group->add_stalled(*lease_);
  if (!lease_->own().uses_pages) return;
  for (const buffer_claim& each : lease_->claims()) {
    if (each.buffer->data.is_paged()) paged_.push_back(each.buffer);
  }
  lease_->runtime().pages.lend(*lease_, lease_->own().pages);
}

device_turn::~device_turn() {  // NOLINT(bugprone-exception-escape): only if the heap fails
  if (process::forked()) {
    static_cast<void>(lease_.detach());
    for (buffer_ptr& each : paged_) static_cast<void>(each.detach());
    return;
  }
  if (lease_->own().is_in_flight) leave_flight(*lease_);
  if (!lease_->own().uses_pages) return;
  lease_->runtime().pages.end_loan(*lease_);
  drop_pages(*lease_);
}

fence device_turn::fence_on(stream_slot& taken) {
  stream_pool& streams = lease_->runtime().streams;
  taken.retain(shared_from_this());
  const fence recorded = taken.record(nullptr);
  streams.give_back(taken);
  if (lease_->facts().group && lease_->facts().group->limits_flight()) streams.want(recorded);
  return recorded;
}

void device_turn::begin() {
  task& lease = *lease_;
  stream_slot& on = *std::exchange(lease.own().taken, nullptr);
  lease.runtime().observers.tell(&observer::device_turn_begins, lease, on);
  const failure_ptr cause = failure_of(lease, [&] { on.bridge(on.stream(), foreign); });
  for (const buffer_claim& each : lease.claims()) on.retain(each.buffer);
  const fence ready = fence_on(on);
  if (!cause) return;
  lease.set_effects(true, false);
  for (buffer_claim& each : lease.claims()) end_turn(lease, each, {true, ready}, cause);
  throw cause->to_error();
}

ending device_turn::end(buffer_claim& held) {
  task& lease = *lease_;
  scheduler& runtime = lease.runtime();
  const call_scope scope;
  if (process::exiting()) return {};

  // An empty body discards a capture that is still open, which would otherwise draw our stream in.
  auto nothing = [](stream, const view*) {};
  ending how{.used = true};
  how.cause = failure_of(lease, [&] { runtime.device->run(foreign, {borrowed_body::of(nothing)}); });
  failure_ptr lost;
  // A body may have the only stream. And once the runtime has stopped, nobody is left to watch a fence.
  if (scope.self.in_body() || !runtime.gate.extend()) {
    lost = failure_of(lease, [&] { drain(*runtime.device, foreign); });
  } else {
    const scope_exit uncount([&] { runtime.gate.leave(); });
    stream_slot& on = runtime.streams.take_to_follow(lease.facts().level, lease.facts().stalls_for);
    lost = failure_of(lease, [&] { rejoin(*runtime.device, on, foreign); });
    on.retain(held.buffer);
    how.left = fence_on(on);
  }
  if (lost) how.cause = std::move(lost);
  for (buffer_access& used : held.accesses) {
    if (how.cause && used.writes()) used.outcome = effect::mark;
  }
  return how;
}

}  // namespace tasuki::detail
