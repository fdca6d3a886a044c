#pragma once

// Calls whose body is the library's own.

#include <algorithm>
#include <tasuki/detail/bindings.hpp>

#include "runtime/engine.hpp"
#include "sched/device_turn.hpp"

namespace tasuki::detail {

/// For several calls that share one time limit.
inline call_options with_one_deadline(call_options options) {
  options.deadline = std::min(options.deadline, deadline_after(options.timeout));
  return options;
}

/// Launches `body(stream_slot&, views)` on a borrowed stream, since it may hold that stream for long, waiting
/// for `awaited`.
template <class Body>
job launch_aside(const char* name, const call& request, const void* awaited, Body body) {
  call_options options = request.options;
  options.stalls_for = stall_key(awaited);
  auto on_lane = [&](stream /*where*/, const view* views) { body(*this_thread().body_slot, views); };
  return launch({request.runtime, request.accesses, options, request.where, nullptr, name},
                borrowed_body::of(on_lane));
}

/// Queues a `body(stream, views)` by `submit` or `on_host`.
template <class Body>
job queue_with(job (*verb)(const call&, const body_source&), const call& request, Body body) {
  return verb(request, source_of(body));
}

}  // namespace tasuki::detail
