// The library that tasuki-race preloads begins here, and gets the Sanitizer API's callbacks.

#include <cerrno>

#include "agent/calls.hpp"
#include "agent/faults.hpp"
#include "agent/memory.hpp"
#include "agent/modules.hpp"
#include "agent/monitor.hpp"
#include "agent/parameters.hpp"
#include "race/library_link.hpp"

namespace tasuki::race {
namespace {

struct running_call {
  call made;
  const call_rule* rule;
  running_call* outer;
};

constinit thread_local running_call* current = nullptr;

template <class Data>
const Data& as(const void* data) {
  return *static_cast<const Data*>(data);
}

void on_call(const Sanitizer_CallbackData& data) {
  if (data.callbackSite == SANITIZER_API_ENTER) {
    const std::string_view full = data.functionName;
    const std::string_view name = full.substr(0, full.find('_'));
    current = new running_call{
        {name, full.ends_with("_ptsz") || full.ends_with("_ptds"), full, data.functionParams, data.context},
        rule_for(name),
        current};
    enter(current->made, current->rule);
  } else if (current != nullptr) {
    const std::unique_ptr<running_call> ended(std::exchange(current, current->outer));
    leave(ended->made, ended->rule, as<CUresult>(data.functionReturnValue) == CUDA_SUCCESS);
  }
}

void on_memory(Sanitizer_CallbackId id, const Sanitizer_ResourceMemoryData& memory) {
  const std::string_view in = current != nullptr ? current->made.name : "";
  if (in == "cuMemSetAccess" || in == "cuMemUnmap" || in.starts_with("cuGraph"))
    return;  // they have their own rules
  const byte_range bytes{memory.address, memory.address + memory.size};
  if (id == SANITIZER_CBID_RESOURCE_DEVICE_MEMORY_ALLOC || id == SANITIZER_CBID_RESOURCE_HOST_MEMORY_ALLOC)
    return memory_made(memory, in);

  if (id == SANITIZER_CBID_RESOURCE_DEVICE_MEMORY_FREE || id == SANITIZER_CBID_RESOURCE_HOST_MEMORY_FREE) {
    const bool is_pooled = [&] {
      const monitor::turn now;
      const allocation* const freed = now->checker.memory().find(bytes.begin);
      return freed != nullptr && freed->kind == memory_kind::pool;
    }();
    // CUDA only says that any other free may synchronise, but it does.
    if (!is_pooled && !in.empty()) call::wait_for_device();
    return memory_ends(bytes, in);
  }

  const stream_ref on = stream_reported(memory.context, memory.stream, memory.hStream);
  const bool allocates = id == SANITIZER_CBID_RESOURCE_MEMORY_ALLOC_ASYNC;
  const origin_ptr by = on.origin_of(allocates ? work_kind::allocation : work_kind::free, std::string(in));
  collect();
  const monitor::turn now;
  allocates ? now->checker.allocate_on(on.key, {bytes, memory_kind::pool, by})
            : now->checker.free_on(on.key, bytes.begin, by);
}

void on_resource(Sanitizer_CallbackId id, const void* data) {
  switch (id) {
    case SANITIZER_CBID_RESOURCE_CONTEXT_CREATION_STARTING:
      monitor::turn()->uses_cuda = true;
      return;
    case SANITIZER_CBID_RESOURCE_CONTEXT_DESTROY_STARTING: {
      CUcontext context = as<Sanitizer_ResourceContextData>(data).context;
      abandon(context);
      call::wait_for_device();
      launch_table::forget(context);
      return forget_patches(context);
    }
    case SANITIZER_CBID_RESOURCE_STREAM_CREATED:
      if (CUstream made = as<Sanitizer_ResourceStreamData>(data).stream; made != nullptr && current != nullptr)
        current->made.new_streams.push_back(made);
      return;
    case SANITIZER_CBID_RESOURCE_STREAM_DESTROY_STARTING:
      return monitor::turn()->checker.order().end_stream(
          handle_of(as<Sanitizer_ResourceStreamData>(data).stream));
    case SANITIZER_CBID_RESOURCE_MODULE_LOADED:
      return module_loaded(as<Sanitizer_ResourceModuleData>(data));
    case SANITIZER_CBID_RESOURCE_MODULE_UNLOAD_STARTING:
      return module_ends(as<Sanitizer_ResourceModuleData>(data).module);
    case SANITIZER_CBID_RESOURCE_DEVICE_MEMORY_ALLOC:
    case SANITIZER_CBID_RESOURCE_DEVICE_MEMORY_FREE:
    case SANITIZER_CBID_RESOURCE_HOST_MEMORY_ALLOC:
    case SANITIZER_CBID_RESOURCE_HOST_MEMORY_FREE:
    case SANITIZER_CBID_RESOURCE_MEMORY_ALLOC_ASYNC:
    case SANITIZER_CBID_RESOURCE_MEMORY_FREE_ASYNC:
      return on_memory(id, as<Sanitizer_ResourceMemoryData>(data));
    default:
      return;
  }
}

void on_copy(call& in, const Sanitizer_MemcpyData& copy) {
  // The callback does not say how far apart planes are.
  const CUDA_MEMCPY3D* const planes = in.name.starts_with("cuMemcpy3D") && in.name != "cuMemcpy3DBatchAsync"
                                          ? in.given<cuMemcpy3D_v2_params>().pCopy
                                          : nullptr;
  in.enqueue(planes != nullptr ? copy_work(copy, planes->dstHeight, planes->srcHeight) : copy_work(copy),
             stream_reported(copy.apiContext, copy.apiStream, copy.hApiStream));
}

void on_graph(call& in, Sanitizer_CallbackId id, const void* data) {
  if (id == SANITIZER_CBID_GRAPHS_LAUNCH_BEGIN && in.name == "cuGraphLaunch") {
    const auto& launch = as<Sanitizer_GraphLaunchData>(data);
    if (launch.isGraphUpload != 0) return;
    in.graph.emplace();
    in.stream = stream_reported(launch.context, launch.stream, launch.hStream);
  } else if (id == SANITIZER_CBID_GRAPHS_NODE_LAUNCH_BEGIN && in.graph) {
    const auto& node = as<Sanitizer_GraphNodeLaunchData>(data);
    if (node.isGraphUpload == 0) in.graph->add(node);
  }
}

void on_work(call& in, Sanitizer_CallbackDomain domain, Sanitizer_CallbackId id, const void* data) {
  if (domain == SANITIZER_CB_DOMAIN_GRAPHS) return on_graph(in, id, data);
  // These follow the callback of their node, which lacks what they say.
  if (domain == SANITIZER_CB_DOMAIN_EVENTS)
    return in.graph ? in.graph->add(as<Sanitizer_EventData>(data).event) : void();
  if (in.graph && domain == SANITIZER_CB_DOMAIN_MEMCPY) return in.graph->add(as<Sanitizer_MemcpyData>(data));
  if (in.name.starts_with("cuGraph")) return;
  if (domain == SANITIZER_CB_DOMAIN_MEMCPY) return on_copy(in, as<Sanitizer_MemcpyData>(data));
  if (domain == SANITIZER_CB_DOMAIN_MEMSET) {
    const auto& fill = as<Sanitizer_MemsetData>(data);
    in.enqueue(fill_work(fill), stream_reported(fill.context, fill.stream, fill.hStream));
  } else if (id == SANITIZER_CBID_LAUNCH_BEGIN && in.name.starts_with("cuLaunch")) {
    const auto& launch = as<Sanitizer_LaunchData>(data);
    in.enqueue(kernel_work(launch), stream_reported(launch.context, launch.stream, launch.hStream));
  }
}

void on_event(void* /*unused*/, Sanitizer_CallbackDomain domain, Sanitizer_CallbackId id,
              const void* data) noexcept {
  if (own_calls::are_made() || !monitor::is_open()) return;
  const int saved_errno = errno;
  int cancellation = 0;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
  if (domain == SANITIZER_CB_DOMAIN_DRIVER_API) {
    on_call(as<Sanitizer_CallbackData>(data));
  } else if (domain == SANITIZER_CB_DOMAIN_RESOURCE) {
    on_resource(id, data);
  } else if (current != nullptr) {
    on_work(current->made, domain, id, data);
  } else if (domain == SANITIZER_CB_DOMAIN_LAUNCH && id == SANITIZER_CBID_LAUNCH_BEGIN) {
    monitor::count(gap::no_footprint);
  }
  pthread_setcancelstate(cancellation, nullptr);
  errno = saved_errno;
}

[[gnu::constructor]] void start() {
  if (!monitor::start()) return;
  Sanitizer_SubscriberHandle subscriber = nullptr;
  if (sanitizerSubscribe(&subscriber, on_event, nullptr) != SANITIZER_SUCCESS) {
    ++monitor::counters().refused;
    return;
  }
  for (const auto each : {SANITIZER_CB_DOMAIN_DRIVER_API, SANITIZER_CB_DOMAIN_RESOURCE,
                          SANITIZER_CB_DOMAIN_LAUNCH, SANITIZER_CB_DOMAIN_MEMCPY, SANITIZER_CB_DOMAIN_MEMSET,
                          SANITIZER_CB_DOMAIN_GRAPHS, SANITIZER_CB_DOMAIN_EVENTS})
    sanitizerEnableDomain(1, subscriber, each);
  watch_faults();
}

[[gnu::destructor]] void end() {
  if (!monitor::is_open()) return;
  collect();
  monitor::turn()->checker.finish();
}

byte_range bytes_at(const void* data, std::size_t bytes) { return {handle_of(data), handle_of(data) + bytes}; }

void buffer_made(const void* runtime, const void* buffer, const void* data, std::size_t bytes,
                 const char* description) {
  if (!monitor::is_open() || data == nullptr) return;
  monitor::turn()->checker.add_buffer(handle_of(runtime), handle_of(buffer), bytes_at(data, bytes),
                                      description);
}

void buffer_ends(const void* buffer) {
  if (monitor::is_open()) monitor::turn()->checker.remove_buffer(handle_of(buffer));
}

void body_is_called(const void* runtime, const char* description, const named_bytes* named, std::size_t count) {
  byte_set::builder all;
  byte_set::builder writable;
  for (const named_bytes& each : std::span(named, count)) {
    all.add(bytes_at(each.data, each.bytes));
    if (each.writes) writable.add(bytes_at(each.data, each.bytes));
  }
  body_begins(
      std::make_shared<const body>(body{handle_of(runtime), description, all.finish(), writable.finish()}));
}

void body_has_returned(void* stream) {
  if (monitor::is_open()) body_ended(stream_named(static_cast<CUstream>(stream), false));
}

}  // namespace

extern "C" const library_link tasuki_race_link_1{buffer_made, buffer_ends, body_is_called, body_has_returned};

}  // namespace tasuki::race
