// Runtimes, buffers, groups and jobs.

#include <tasuki/detail/bindings.hpp>

#include "handles.hpp"

namespace tasuki::python {
namespace {

using detail::buffer_ref;
using detail::internals;

double seconds_of(std::chrono::nanoseconds time) { return std::chrono::duration<double>(time).count(); }

template <class Figures>
nb::dict outcomes_of(const Figures& now) {
  nb::dict all;
  all["jobs_succeeded"] = now.jobs_succeeded;
  all["jobs_failed"] = now.jobs_failed;
  all["jobs_cancelled"] = now.jobs_cancelled;
  all["jobs_timed_out"] = now.jobs_timed_out;
  return all;
}

nb::dict stats_of_runtime(const runtime_handle& rt) {
  const statistics now = without_gil([&] { return rt->stats(); });
  nb::dict all = outcomes_of(now);
  all["jobs_queued"] = now.jobs_queued;
  all["jobs_in_flight"] = now.jobs_in_flight;
  all["buffers"] = now.buffers;
  all["threads_blocked"] = now.threads_blocked;
  all["batches"] = now.batches;
  all["batched_jobs"] = now.batched_jobs;
  all["device_bytes"] = now.device.used;
  all["pinned_bytes"] = now.pinned.used;
  return all;
}

nb::dict stats_of_group(const group& tenant) {
  const group_statistics now = tenant.stats();
  nb::dict all = outcomes_of(now);
  all["calls_overloaded"] = now.calls_overloaded;
  all["calls_timed_out"] = now.calls_timed_out;
  all["pending"] = now.pending;
  all["in_flight"] = now.in_flight;
  all["wait_median"] = seconds_of(now.wait_median);
  all["wait_p99"] = seconds_of(now.wait_p99);
  return all;
}

buffer_ref make_buffer(const runtime_handle& rt, std::size_t bytes, const std::string& name, placement where,
                       std::optional<double> timeout) {
  return without_gil(
      [&] { return internals::of(rt->make_buffer<std::byte>(bytes, {name, where, limit_of(timeout)}, {})); });
}

buffer_ref adopt(const runtime_handle& rt, std::uintptr_t address, std::size_t bytes, std::uintptr_t after,
                 const std::string& name, placement where, nb::object owner) {
  adopt_options settings{name, where, [kept = kept_object(std::move(owner))] {}};
  return without_gil([&] {
    return internals::of(rt->adopt(pointer_to<std::byte>(address), bytes, pointer_to<CUstream_st>(after),
                                   std::move(settings), {}));
  });
}

void bind_options(nb::module_& module) {
  nb::enum_<backend_kind>(module, "Backend")
      .value("automatic", backend_kind::automatic)
      .value("cuda", backend_kind::cuda)
      .value("cpu", backend_kind::cpu);
  nb::enum_<placement>(module, "Placement")
      .value("mirrored", placement::mirrored)
      .value("device", placement::device)
      .value("mapped", placement::mapped)
      .value("managed", placement::managed);
  nb::class_<options>(module, "Options")
      .def(nb::init())
      .def_rw("backend", &options::backend)
      .def_rw("device", &options::device)
      .def_rw("check", &options::check)
      .def_rw("max_pending_jobs", &options::max_pending_jobs)
      .def_rw("max_streams", &options::max_streams)
      .def_rw("max_jobs_per_stream", &options::max_jobs_per_stream)
      .def_rw("max_device_bytes", &options::max_device_bytes)
      .def_rw("max_pinned_bytes", &options::max_pinned_bytes)
      .def_rw("reserve_device_bytes", &options::reserve_device_bytes)
      .def_rw("reserve_pinned_bytes", &options::reserve_pinned_bytes)
      .def_rw("dispatchers", &options::dispatchers)
      .def_rw("urgent_multiprocessors", &options::urgent_multiprocessors);
}

void bind_runtime(nb::module_& module) {
  using self = const runtime_handle&;
  nb::class_<runtime_handle>(module, "Runtime", nb::is_weak_referenceable())
      .def(nb::init<const options&>())
      .def_prop_ro("is_cuda", [](self rt) { return rt->backend() == backend_kind::cuda; })
      .def_prop_ro("device_name", [](self rt) { return rt->device_name(); })
      .def("make_buffer", make_buffer, nb::arg(), nb::arg(), nb::arg(), nb::arg().none())
      .def("adopt", adopt)
      .def("make_token",
           [](self rt, const std::string& name) { return internals::of(rt->make_token(name, {})); })
      .def("make_group", [](self rt, const std::string& name, std::size_t pending,
                            std::size_t in_flight) { return rt->make_group({name, pending, in_flight}, {}); })
      .def("order_streams",
           [](self rt, std::uintptr_t ahead, std::uintptr_t behind) {
             run_without_gil([&] {
               detail::order_streams(rt.engine(), pointer_to<CUstream_st>(ahead),
                                     pointer_to<CUstream_st>(behind));
             });
           })
      .def("on_unseen_failure",
           [](self rt, nb::callable handler) {
             rt->on_unseen_failure([kept = kept_object(std::move(handler))](const error& why) {
               with_gil([&] { kept.get()(why.what()); });
             });
           })
      .def(
          "shutdown",
          [](self rt, std::optional<double> timeout) {
            return without_gil([&] { return rt->shutdown_for(limit_of(timeout), {}); });
          },
          nb::arg().none())
      .def("close", &runtime_handle::close)
      .def("trim", [](self rt) { return without_gil([&] { return rt->trim(); }); })
      .def("dump", [](self rt) { return without_gil([&] { return rt->dump(); }); })
      .def("is_healthy", [](self rt) { return without_gil([&] { return rt->health().ok; }); })
      .def("stats", stats_of_runtime);
}

void bind_handles(nb::module_& module) {
  using kept_memory = std::shared_ptr<const void>;
  nb::class_<buffer_ref>(module, "Buffer")
      .def("slice", [](const buffer_ref& whole, std::size_t offset,
                       std::size_t bytes) { return whole.slice(offset, bytes, 1, {}); })
      .def("check_fit", [](const buffer_ref& part, std::size_t size,
                           std::size_t alignment) { part.check_fit(size, alignment, {}); })
      .def("clear_error", [](const buffer_ref& part) { part.clear_error({}); })
      .def("keep_host_memory", [](const buffer_ref& part) {
        return nb::capsule(new kept_memory(detail::keep_host_memory(part)),
                           [](void* kept) noexcept { delete static_cast<kept_memory*>(kept); });
      });
  nb::class_<group>(module, "Group").def("stats", stats_of_group);
  nb::class_<job>(module, "Job")
      .def(
          "wait",
          [](const job& awaited, std::optional<double> timeout) {
            return without_gil([&] { return awaited.wait_for(limit_of(timeout), {}); });
          },
          nb::arg().none())
      .def("done", [](const job& asked) { return without_gil([&] { return asked.done(); }); })
      .def("cancel", [](const job& unwanted) { return without_gil([&] { return unwanted.cancel(); }); })
      .def("when_ended", [](const job& watched, nb::callable callback) {
        internals::when_ended(watched,
                              [kept = kept_object(std::move(callback))] { with_gil([&] { kept.get()(); }); });
      });
}

void raise_error(const std::exception_ptr& thrown, void* classes_by_code) {
  try {
    std::rethrow_exception(thrown);
  } catch (const error& why) {
    PyErr_SetString(nb::handle(static_cast<PyObject*>(classes_by_code))[nb::int_(why.code().value())].ptr(),
                    why.what());
  }
}

}  // namespace
}  // namespace tasuki::python

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace tasuki::python;
  nb::set_leak_warnings(false);  // daemon threads keep theirs
  nb::object classes_by_code = nb::module_::import_("tasuki._errors").attr("BY_CODE");
  nb::register_exception_translator(raise_error, classes_by_code.release().ptr());
  watch_for_signals();
  bind_options(module);
  bind_handles(module);
  bind_runtime(module);
  bind_verbs(module);
  bind_arrays(module);
  module.def("close_interpreter", close_interpreter);
}
