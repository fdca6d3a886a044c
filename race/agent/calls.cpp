#include "agent/calls.hpp"

#include <array>
#include <functional>
#include <thread>

#include "agent/memory.hpp"
#include "agent/modules.hpp"
#include "agent/monitor.hpp"
#include "agent/parameters.hpp"

namespace tasuki::race {
namespace {

using namespace std::chrono_literals;

// Waits. A thread marks what it is about to wait for, under its call's address, and that counts if the call
// succeeds. `leave` drops the mark.

template <class Mark>
void mark(call& made, Mark add) {
  add(monitor::turn()->checker.order(), handle_of(&made));
}

/// Its process may have made it follow any of our work.
bool is_foreign(handle event) {
  const bool found = monitor::turn()->foreign_events.contains(event);
  if (found) monitor::count(gap::flags);
  return found;
}

/// For a call that names a context. Whose that is matters only with several devices.
handle device_of(const call& made) {
  CUcontext named = made.given<CUcontext>();
  return named == nullptr || named == made.context ? current_device() : timelines::all_contexts;
}

void mark_stream(call& made) {
  const stream_ref on = made.named(made.given<cuStreamQuery_params>().hStream);
  mark(made, [&](timelines& order, handle event) { order.mark_stream(event, on.key); });
}

void mark_event(call& made) {
  const handle awaited = handle_of(made.given<cuEventQuery_params>().hEvent);
  const bool foreign = is_foreign(awaited);
  mark(made, [&](timelines& order, handle event) {
    foreign ? order.mark_context(event, timelines::all_contexts) : order.mark_event(event, awaited);
  });
}

/// A time is given only for events that have happened.
void mark_both_events(call& made) {
  const auto& given = made.given<cuEventElapsedTime_params>();
  mark(made, [&](timelines& order, handle event) {
    for (CUevent each : {given.hStart, given.hEnd}) order.mark_event(event, handle_of(each));
  });
}

void mark_device(call& made) {
  const handle device = made.full_name.ends_with("_v2") ? device_of(made) : current_device();
  mark(made, [&](timelines& order, handle event) { order.mark_context(event, device); });
}

void has_seen(call& made) {
  collect();
  const monitor::turn now;
  now->checker.order().host_waits(handle_of(&made));
  now->checker.settle();
}

/// Without the tool this thread would have waited here, and not in its launches. That is when other threads
/// meet its work unfinished, so they get some of that time back.
void has_waited(call& made) {
  std::this_thread::sleep_for(std::min<std::chrono::nanoseconds>(take_time_waited(), 500us));
  has_seen(made);
}

// Events.

void record(call& made) {
  const auto& given = made.given<cuEventRecord_params>();
  const stream_ref on = made.named(given.hStream);
  if (!on.is_capturing()) monitor::turn()->checker.order().record(handle_of(given.hEvent), on.key);
}

void wait(call& made) {
  const auto& given = made.given<cuStreamWaitEvent_params>();
  const stream_ref on = made.named(given.hStream);
  if (on.is_capturing()) return;
  const handle event = handle_of(given.hEvent);
  if (is_foreign(event)) monitor::turn()->checker.order().mark_context(event, timelines::all_contexts);
  monitor::turn()->checker.order().wait(on.key, event);
}

void open_foreign_event(call& made) {
  const handle opened = handle_of(*made.given<cuIpcOpenEventHandle_params>().phEvent);
  monitor::turn()->foreign_events.insert(opened);
}

void end_event(call& made) {
  const handle event = handle_of(made.given<cuEventDestroy_v2_params>().hEvent);
  const monitor::turn now;
  now->checker.order().end_event(event);
  now->foreign_events.erase(event);
}

/// Such an event may happen before the kernel ends, but the two then order themselves.
void record_launch_events(call& made) {
  if (!made.stream) return;
  const CUlaunchConfig& launch = *made.given<cuLaunchKernelEx_params>().config;
  for (const CUlaunchAttribute& each : std::span(launch.attrs, launch.numAttrs)) {
    if (each.id != CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT &&
        each.id != CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT)
      continue;
    const handle event = handle_of(each.value.programmaticEvent.event);  // it comes first in both
    monitor::turn()->checker.order().record(event, made.stream->key);
  }
}

/// An event of a whole context. The two calls have the same parameters.
void record_context(call& made) {
  const handle event = handle_of(made.given<std::pair<CUcontext, CUevent>>().second);
  const monitor::turn now;
  now->checker.order().end_event(event);
  now->checker.order().mark_context(event, device_of(made));
}

void context_waits(call& made) {
  const monitor::turn now;
  now->checker.order().host_waits(handle_of(made.given<std::pair<CUcontext, CUevent>>().second));
  now->checker.settle();
}

// Host functions. One of ours runs on either side of the program's.

bool call_on_host(CUstream stream, std::function<void()> function) {
  const own_calls ours;
  auto* const kept = new std::function(std::move(function));
  const auto once = [](void* data) {
    (*std::unique_ptr<std::function<void()>>(static_cast<std::function<void()>*>(data)))();
  };
  if (cuLaunchHostFunc(stream, once, kept) == CUDA_SUCCESS) return true;
  delete kept;
  return false;
}

void before_host_function(call& made) {
  const stream_ref on = made.named(made.given<cuLaunchHostFunc_params>().hStream);
  if (on.is_capturing()) return;
  made.enqueue({.kind = work_kind::host_function}, on);
  call_on_host(on.native, [function = made.enqueued.back().begun] {
    collect();
    monitor::turn()->checker.host_function_starts(*function);
  });
}

void after_host_function(call& made) {
  if (made.enqueued.empty()) return;
  const auto ends = [function = made.enqueued.back().begun] {
    monitor::turn()->checker.host_function_ends(function);
  };
  if (call_on_host(made.stream->native, ends)) made.enqueued.clear();
}

// Stream memory operations, and copies that the Sanitizer API does not report.

template <work_kind Kind, std::size_t Bytes>
void value_operation(call& made) {
  const auto& given = made.given<cuStreamWaitValue32_v2_params>();  // all four begin alike
  const stream_ref on = made.named(given.stream);
  if (!on.is_capturing()) made.enqueue(value_work(Kind, {given.addr, given.addr + Bytes}), on);
}

void value_operations(call& made) {
  const auto& given = made.given<cuStreamBatchMemOp_v2_params>();
  const stream_ref on = made.named(given.stream);
  if (given.paramArray == nullptr || on.is_capturing()) return;
  for (work& each : value_work({given.paramArray, given.count})) made.enqueue(std::move(each), on);
}

void copy_batch([[maybe_unused]] call& made) {
#if CUDA_VERSION >= 12080
  const auto& given = made.given<cuMemcpyBatchAsync_params>();
  // The second version has no index for a failure, and so its stream is in that place.
  const bool is_second = made.full_name.find("_v2") != std::string_view::npos;
  const stream_ref on = made.named(is_second ? reinterpret_cast<CUstream>(given.failIdx) : given.hStream);
  if (on.is_capturing()) return;
  const bool reads_in_order = std::ranges::all_of(
      std::span(given.attrs, given.numAttrs),
      [](const CUmemcpyAttributes& each) { return each.srcAccessOrder == CU_MEMCPY_SRC_ACCESS_ORDER_STREAM; });
  byte_set::builder reads;
  byte_set::builder writes;
  for (std::size_t i = 0; i != given.count; ++i) {
    if (reads_in_order) reads.add({given.srcs[i], given.srcs[i] + given.sizes[i]});
    writes.add({given.dsts[i], given.dsts[i] + given.sizes[i]});
  }
  monitor::counters().copies += given.count;
  made.enqueue({.kind = work_kind::copy, .touched = {reads.finish(), writes.finish()}}, on);
#else
  monitor::count(gap::no_footprint);
#endif
}

void unchecked(call& /*made*/) { monitor::count(gap::no_footprint); }

/// Another process or device may order anything with it.
void unknown_order(call& /*made*/) {
  monitor::count(gap::flags);
  call::wait_for_device();
}

// Virtual memory and graphs.

void set_access(call& made) {
  const auto& given = made.given<cuMemSetAccess_params>();
  const bool to_host = std::ranges::any_of(std::span(given.desc, given.count), [](const CUmemAccessDesc& each) {
    return each.location.type != CU_MEM_LOCATION_TYPE_DEVICE &&
           each.flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
  });
  access_given({given.ptr, given.ptr + given.size}, to_host);
}

void unmap(call& made) {
  const auto& given = made.given<cuMemUnmap_params>();
  collect();
  memory_ends({given.ptr, given.ptr + given.size}, made.name);
}

void instantiated(call& made) {
  const auto& given = made.given<cuGraphInstantiateWithFlags_params>();
  graph_instantiated(*given.phGraphExec, given.hGraph);
}

void changed(call& made) { graph_changed(made.given<cuGraphExecDestroy_params>().hGraphExec); }
void destroyed(call& made) { graph_ends(made.given<cuGraphExecDestroy_params>().hGraphExec); }

void launched(call& made) {
  if (made.graph) made.graph->finish(made.given<cuGraphLaunch_params>().hGraph, *made.stream, made.context);
}

constexpr auto rules = std::to_array<call_rule>({
    {"cuStreamSynchronize", mark_stream, has_waited},
    {"cuStreamQuery", mark_stream, has_seen},
    {"cuEventSynchronize", mark_event, has_waited},
    {"cuEventQuery", mark_event, has_seen},
    {"cuEventElapsedTime", mark_both_events, has_seen},
    {"cuCtxSynchronize", mark_device, has_waited},
    {"cuEventRecord", nullptr, record},
    {"cuEventRecordWithFlags", nullptr, record},
    {"cuStreamWaitEvent", nullptr, wait},
    {"cuIpcOpenEventHandle", nullptr, open_foreign_event},
    {"cuEventDestroy", end_event},
    {"cuLaunchKernelEx", nullptr, record_launch_events},
    {"cuCtxRecordEvent", nullptr, record_context},
    {"cuGreenCtxRecordEvent", nullptr, record_context},
    {"cuCtxWaitEvent", nullptr, context_waits},
    {"cuGreenCtxWaitEvent", nullptr, context_waits},
    {"cuLaunchHostFunc", before_host_function, after_host_function},
    {"cuStreamAddCallback", before_host_function, after_host_function},
    {"cuStreamWaitValue32", value_operation<work_kind::value_wait, 4>},
    {"cuStreamWaitValue64", value_operation<work_kind::value_wait, 8>},
    {"cuStreamWriteValue32", value_operation<work_kind::value_write, 4>},
    {"cuStreamWriteValue64", value_operation<work_kind::value_write, 8>},
    {"cuStreamBatchMemOp", value_operations},
    {"cuMemcpyBatchAsync", nullptr, copy_batch},
    {"cuMemcpy3DBatchAsync", nullptr, unchecked},
    {"cuSignalExternalSemaphoresAsync", nullptr, unknown_order},
    {"cuWaitExternalSemaphoresAsync", nullptr, unknown_order},
    {"cuMemSetAccess", nullptr, set_access},
    {"cuMemUnmap", unmap},
    {"cuGraphInstantiate", nullptr, instantiated},
    {"cuGraphInstantiateWithFlags", nullptr, instantiated},
    {"cuGraphInstantiateWithParams", nullptr, instantiated},
    {"cuGraphExecUpdate", nullptr, changed},
    {"cuGraphExecNodeSetParams", nullptr, changed},
    {"cuGraphExecBatchMemOpNodeSetParams", nullptr, changed},
    {"cuGraphExecChildGraphNodeSetParams", nullptr, changed},
    {"cuGraphNodeSetEnabled", nullptr, changed},
    {"cuGraphExecDestroy", destroyed},
    {"cuGraphLaunch", nullptr, launched},
});

}  // namespace

const call_rule* rule_for(std::string_view name) {
  const auto* const found = std::ranges::find(rules, name, &call_rule::name);
  return found != rules.end() ? found : nullptr;
}

void call::enqueue(work next, stream_ref on) {
  stream = on;
  begin(next, on.key, on.origin_of(next.kind, next.name.empty() ? std::string(name) : next.name));
  enqueued.push_back(std::move(next));
}

void call::wait_for_device() {
  collect();
  const monitor::turn now;
  timelines& order = now->checker.order();
  order.host_waits(order.all_of(current_device()));
  now->checker.settle();
}

void enter(call& made, const call_rule* rule) {
  // Early, since a first launch that took long would let other threads run past it.
  const auto is_of = [&](std::string_view family) { return made.name.starts_with(family); };
  if (made.context != nullptr &&
      std::ranges::any_of(std::array{"cuLaunch", "cuMemAlloc", "cuMemHost", "cuMemcpy", "cuMemset",
                                     "cuStreamCreate", "cuStreamWait", "cuStreamBatch", "cuGraphLaunch"},
                          is_of)) {
    note_context(made.context);
    launch_table::prepare(made.context);
  } else if (rule != nullptr || is_of("cuMem")) {
    note_context(made.context);
  }
  if (rule != nullptr && rule->before != nullptr) rule->before(made);
}

void leave(call& made, const call_rule* rule, bool succeeded) {
  if (succeeded) {
    std::ranges::for_each(made.new_streams, stream_made);
    if (made.stream) add_new_variables();
    if (rule != nullptr && rule->after_success != nullptr) rule->after_success(made);
  }
  if (rule != nullptr && rule->before != nullptr) monitor::turn()->checker.order().end_event(handle_of(&made));
  if (made.enqueued.empty()) return;
  if (succeeded) return finish(std::move(made.enqueued), *made.stream, made.context);
  for (const work& each : made.enqueued) monitor::turn()->checker.describe(each.begun, {});
}

}  // namespace tasuki::race
