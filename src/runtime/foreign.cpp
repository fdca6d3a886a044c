// Other code's streams, events and memory. Each meeting with them is a launch or a lease that ties a borrowed
// stream to the foreign stream by an event. So the order never holds a foreign handle, and never asks whether
// two are the same stream, which for `cudaStreamPerThread` depends on the thread.

#include <tasuki/detail/bindings.hpp>
#include <tasuki/runtime.hpp>

#include "base/scope_exit.hpp"
#include "memory/adoptions.hpp"
#include "runtime/entry.hpp"
#include "runtime/own_bodies.hpp"
#include "sched/calls.hpp"
#include "sched/describe.hpp"

namespace tasuki {
namespace detail {
namespace {

/// Before the call takes a place, so that a refusal marks nothing.
stream_id checked_stream(const char* name, const call& request, CUstream_st* foreign) {
  return ask_backend(name, request.runtime, request.where,
                     [&](backend& device) { return device.foreign_stream(foreign); });
}

job follow(const char* name, const call& request, CUstream_st* foreign) {
  stream_id ahead = checked_stream(name, request, foreign);
  return launch_aside(name, request, ahead,
                      [&](stream_slot& on, const view*) { rejoin(*request.runtime.device, on, ahead); });
}

memory_kind kind_of(placement where) {
  if (where == placement::device) return memory_kind::device;
  if (where == placement::mapped) return memory_kind::pinned;
  if (where == placement::managed) return memory_kind::managed;
  throw failure(errc::invalid_argument, "adopted memory is device, mapped or managed");
}

/// Whether a buffer without handles has had its last use. That may be moments away, or over and not yet
/// noticed.
bool falls_idle(tracked_buffer& dropped, std::source_location where) {
  const buffer_ref all_of_it(&dropped, 0, dropped.data.bytes());
  const flat_access turn{&all_of_it, access_mode::overwrite};  // so that no failure mark refuses it
  call_options options;
  options.timeout = std::chrono::milliseconds(250);
  options.in_place = true;
  try {
    lease_ref granted;
    lease({engine::of(dropped), {&turn, 1}, options, where, nullptr, "adopt"}, {&granted, 1});
    return true;
  } catch (const error& why) {
    return why.code() == errc::shut_down ? engine::of(dropped).gate.empty() : why.code() == errc::device_lost;
  }
}

void list_as_adopted(tracked_buffer& adopted, std::source_location where) {
  while (const buffer_ptr earlier = adoptions::try_add(adopted)) {
    // One at a time, or each caller's lease would look to the other like a use.
    const lock_guard lock(earlier->adopted_again);
    // A queued lease has no handle until it is granted.
    if (earlier->handles() != 0 || !falls_idle(*earlier, where) || earlier->handles() != 0) {
      throw failure(errc::invalid_argument, "the memory overlaps " + describe(*earlier) +
                                                ", which is adopted and still in use; take a slice of that");
    }
    adoptions::remove(*earlier);
  }
}

}  // namespace

job launch_on(const call& request, CUstream_st* foreign, const borrowed_body& body) {
  stream_id other = checked_stream("launch_on", request, foreign);
  const auto on_other = [&](stream_slot& on, const view* views) {
    on.bridge(on.stream(), other);
    try {
      request.runtime.device->run(other, {body, views});
    } catch (...) {
      rejoin(*request.runtime.device, on, other);
      throw;
    }
    rejoin(*request.runtime.device, on, other);
  };
  return launch_aside("launch_on", request, other, on_other);
}

void lease_on(const call& request, CUstream_st* foreign, std::span<lease_ref> granted) {
  stream_id other = checked_stream("lease_on", request, foreign);
  call_options options = request.options;
  options.stalls_for = stall_key(other);
  take_device_lease(request.runtime, {request.runtime, request.accesses, options, request.where, nullptr},
                    other, granted);
  // Nothing can be put on the CPU backend's null stream, so there the caller does the work itself.
  if (foreign == nullptr && request.runtime.info.kind == backend_kind::cpu)
    perform("lease_on", request.where, [&] { request.runtime.device->drain(other); });
}

void order_streams(engine& runtime, CUstream_st* ahead, CUstream_st* behind) {
  perform("ordering two streams", {}, [&] {
    const call_scope scope;
    if (process::exiting()) process::refuse_for_exit();
    stream_id first = runtime.device->foreign_stream(ahead);
    stream_id second = runtime.device->foreign_stream(behind);
    stream_slot& for_its_event = runtime.streams.take_last();
    const scope_exit give_back([&] { runtime.streams.give_back(for_its_event); });
    for_its_event.bridge(first, second);
  });
}

}  // namespace detail

job runtime::follow_stream(CUstream_st* foreign, location where) {
  return detail::follow("follow_stream", {*state_, {}, {}, where, nullptr}, foreign);
}

job runtime::follow_event(CUevent_st* foreign, location where) {
  detail::event_id event = detail::ask_backend(
      "follow_event", *state_, where, [&](detail::backend& device) { return device.foreign_event(foreign); });
  // Events come and go, so all of them count as one thing to wait for.
  return detail::launch_aside(
      "follow_event", {*state_, {}, {}, where, nullptr}, this,
      [&](detail::stream_slot& on, const detail::view*) { state_->device->wait(on.stream(), event); });
}

void runtime::make_stream_wait(CUstream_st* foreign, const job& earlier, location where) {
  detail::call_options options;
  options.after.push_back(earlier);
  const detail::call request{*state_, {}, options, where, nullptr};
  detail::stream_id behind = detail::checked_stream("make_stream_wait", request, foreign);
  detail::launch_aside("make_stream_wait", request, behind,
                       [&](detail::stream_slot& on, const detail::view*) { on.bridge(on.stream(), behind); });
}

detail::buffer_ref runtime::adopt_bytes(const void* data, std::size_t count, std::size_t element_size,
                                        CUstream_st* after, adopt_options settings, location where) {
  detail::buffer_ref made = detail::ask_backend("adopt", *state_, where, [&](detail::backend& device) {
    const detail::memory_kind kind = detail::kind_of(settings.placement);
    const std::size_t bytes = state_->checked_size(count, element_size, settings.name, settings.placement);
    if (bytes != 0 && data == nullptr) throw detail::failure(errc::invalid_argument, "the memory is null");
    if (bytes > UINTPTR_MAX - reinterpret_cast<std::uintptr_t>(data))
      throw detail::failure(errc::invalid_argument, "the memory reaches past the last address");
    if (bytes != 0) device.check_foreign_memory(kind, data, bytes);
    auto* const memory = static_cast<std::byte*>(const_cast<void*>(data));  // its handles keep it const
    detail::buffer_ref adopted(state_->make_buffer({.name = std::move(settings.name),
                                                    .where = where,
                                                    .kind = settings.placement,
                                                    .bytes = bytes,
                                                    .foreign = memory}),
                               0, bytes);
    detail::list_as_adopted(*adopted.target(), where);
    return adopted;
  });
  const detail::flat_access whole{&made, detail::access_mode::write};
  detail::follow("adopt", {*state_, {&whole, 1}, {}, where, nullptr}, after);
  state_->observers.tell(&detail::observer::buffer_made, *made.target());
  made.target()->on_release = std::move(settings.on_release);
  return made;
}

}  // namespace tasuki
