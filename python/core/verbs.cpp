// The verbs, with their leases and batches.
//
// A Python body gets its stream and an address for each access. It gives the text of its failure, or None. The
// library never keeps a Python exception, because that could keep the very buffer which it marks.

#include <future>
#include <stdexcept>
#include <tasuki/batch.hpp>
#include <tasuki/detail/bindings.hpp>

#include "handles.hpp"

namespace tasuki::python {
namespace {

using detail::internals;
using detail::view;
using addresses = std::vector<std::uintptr_t>;

addresses addresses_of(const view* views, std::size_t count) {
  addresses all(count);
  for (std::size_t i = 0; i != count; ++i) all[i] = reinterpret_cast<std::uintptr_t>(views[i].data);
  return all;
}

/// Gives the `cudaStream_t`. On the CPU backend Python code does the device's work itself, so there it waits
/// for the job's copies and predecessors.
std::uintptr_t prepare_body(stream where) {
  void* const native = internals::of(where);
  if (native == nullptr) return 0;  // a host job
  detail::watch_module();
  if (where.backend() == backend_kind::cuda) return reinterpret_cast<std::uintptr_t>(native);
  auto reached = std::make_shared<std::promise<void>>();
  std::future<void> turn = reached->get_future();
  detail::enqueue_loop(where, 1, [last = std::move(reached)](std::size_t, std::size_t) { last->set_value(); });
  turn.get();  // a lost device drops the loop, and then this throws
  return 0;
}

void throw_unless_none(nb::handle failure) {
  if (!failure.is_none()) throw std::runtime_error(nb::cast<std::string>(failure));
}

struct python_body {
  void operator()(stream where, const view* views) const {
    const std::uintptr_t handle = prepare_body(where);
    with_gil([&] { throw_unless_none(function.get()(handle, addresses_of(views, count))); });
  }

  kept_object function;
  std::size_t count;
};

/// A batch's items point to these, which their jobs keep.
struct batched_job {
  void operator()(stream /*where*/, const view* views) {
    given = addresses_of(views + 1, given.size());
    *static_cast<const batched_job**>(views->data) = this;
  }

  kept_object record;
  addresses given;
};

struct batch_kind_handle {
  detail::kind_handle target;
};

/// `run(stream, [(record, addresses)...])` gives the text of each job's failure, or None.
batch_kind_handle make_batch_kind(const runtime_handle& rt, nb::callable run, const std::string& name,
                                  std::size_t max_size, double max_delay) {
  auto call = [function = kept_object(std::move(run))](stream where, detail::batch_view& all) {
    const std::uintptr_t handle = prepare_body(where);
    with_gil([&] {
      nb::list jobs;
      for (const batched_job* each : std::span(static_cast<const batched_job* const*>(all.items), all.size))
        jobs.append(nb::make_tuple(each->record.get(), each->given));
      const auto failures = nb::cast<std::vector<std::optional<std::string>>>(function.get()(handle, jobs));
      for (std::size_t i = 0; i != failures.size(); ++i) {
        if (failures[i]) all.fail(i, std::make_exception_ptr(std::runtime_error(*failures[i])));
      }
    });
  };
  const auto delay = std::chrono::duration_cast<std::chrono::microseconds>(limit_of(max_delay));
  return {detail::make_batcher(
      *rt, {.call = std::move(call), .item_bytes = sizeof(void*), .signals = false, .is_serial = true},
      {name, max_size, delay}, {})};
}

/// Accesses and options. Python keeps the runtime alive, and changes nothing once it has made a call.
struct call_handle {
  call_handle(const runtime_handle& rt, std::vector<detail::buffer_ref> named, const std::vector<int>& modes,
              const std::string& name)
      : engine(rt.engine()), buffers(std::move(named)) {
    for (std::size_t i = 0; i != buffers.size(); ++i)
      accesses.push_back({&buffers[i], static_cast<detail::access_mode>(modes.at(i))});
    options.name = name;
  }
  call_handle(const call_handle&) = delete;
  call_handle& operator=(const call_handle&) = delete;
  ~call_handle() = default;

  template <class Verb>
  auto make(Verb verb) const {
    return without_gil(
        [&] { return detail::call_or_refuse({engine, accesses, options, {}, nullptr}, !may_wait, verb); });
  }

  [[nodiscard]] job launch(nb::callable function) const {
    python_body body{kept_object(std::move(function)), accesses.size()};
    return make(
        [&](const detail::call& request) { return detail::launch(request, detail::borrowed_body::of(body)); });
  }

  [[nodiscard]] job queue(nb::callable function, bool on_device) const {
    python_body body{kept_object(std::move(function)), accesses.size()};
    detail::body_source source = detail::source_of(body);
    source.trivial_destructor = true;  // or as good as: any thread may run it
    return make([&](const detail::call& request) {
      return on_device ? detail::submit(request, source) : detail::on_host(request, source);
    });
  }

  [[nodiscard]] job join_batch(const batch_kind_handle& kind, nb::object record, bool is_queued) const {
    batched_job body{kept_object(std::move(record)), addresses(accesses.size())};
    const auto share = detail::share_of(kind.target);
    const detail::body_source source = detail::item_source_of(body, share);
    return make([&](const detail::call& request) {
      return is_queued ? detail::submit(request, source) : detail::launch(request, source);
    });
  }

  detail::engine& engine;
  std::vector<detail::buffer_ref> buffers;
  std::vector<detail::flat_access> accesses;
  detail::call_options options;
  bool may_wait = true;
};

void set_options(call_handle& call, std::vector<job> after, std::optional<group> tenant,
                 std::optional<double> timeout, bool urgent, bool droppable, bool when_ready, bool may_wait) {
  call.options.after = std::move(after);
  call.options.group = std::move(tenant);
  call.options.timeout = limit_of(timeout);
  call.options.priority = urgent ? priority::urgent : priority::normal;
  call.options.droppable = droppable;
  call.options.when_ready = when_ready;
  call.may_wait = may_wait;
}

/// A lease as a `with` block. Its two ends are compiled, because Ctrl-C can strike between any two lines of
/// Python and would leave the lease held. A subclass has `_begin`, which calls `_take` and gives the views, and
/// `_finish`, which may be called twice.
class lease_block {
 public:
  lease_block() = default;
  lease_block(const lease_block&) = delete;
  lease_block& operator=(const lease_block&) = delete;
  ~lease_block() { end("it was dropped before its block had ended"); }

  /// With no stream it is the host's.
  addresses take(const call_handle& call, std::optional<std::uintptr_t> on) {
    parts_.resize(call.accesses.size());
    call.make([&](const detail::call& request) {
      on ? detail::lease_on(request, pointer_to<CUstream_st>(*on), parts_) : detail::lease(request, parts_);
      return true;
    });
    addresses all;
    for (const detail::lease_ref& each : parts_)
      all.push_back(reinterpret_cast<std::uintptr_t>(each.memory().data));
    return all;
  }

  static nb::object enter(nb::pointer_and_handle<lease_block> self) {
    if (std::exchange(self.p->is_in_use_, true))
      throw error(errc::unsupported, "this lease is in use: call the verb again for each block");
    try {
      return call_method(self.h, "_begin");
    } catch (const nb::python_error& raised) {
      leave(self, raised.type(), {}, {});
      throw;
    }
  }

  static void leave(nb::pointer_and_handle<lease_block> self, nb::handle raised_type, nb::handle /*raised*/,
                    nb::handle /*traceback*/) {
    std::exception_ptr first;
    for (int attempts = 2; attempts != 0; --attempts) {
      try {
        call_method(self.h, "_finish");
        break;
      } catch (const nb::python_error&) {
        if (!first) first = std::current_exception();
      }
    }
    if (!first && raised_type.is_none()) return self.p->end(nullptr);
    const std::string cause = !PyType_Check(raised_type.ptr())
                                  ? "an exception"
                                  : reinterpret_cast<PyTypeObject*>(raised_type.ptr())->tp_name;
    self.p->end((cause + " ended its block while it was writing").c_str());
    if (first) std::rethrow_exception(first);
  }

 private:
  void end(const char* failed_because) noexcept {
    std::vector<detail::lease_ref> ended = std::exchange(parts_, {});
    is_in_use_ = false;
    if (ended.empty()) return;
    destroy_without_gil([&] {
      for (detail::lease_ref& each : ended)
        failed_because != nullptr ? each.fail(failed_because) : each.release();
    });
  }

  std::vector<detail::lease_ref> parts_;
  bool is_in_use_ = false;
};

}  // namespace

void bind_verbs(nb::module_& module) {
  const nb::class_<batch_kind_handle> kind(module, "BatchKind");
  module.def("make_batch_kind", make_batch_kind);
  nb::class_<lease_block>(module, "Block", nb::is_generic())
      .def(nb::init())
      .def("_take", &lease_block::take, nb::arg(), nb::arg().none())
      .def("__enter__", lease_block::enter)
      .def("__exit__", lease_block::leave, nb::arg().none(), nb::arg().none(), nb::arg().none());
  nb::class_<call_handle>(module, "Call")
      .def(nb::init<const runtime_handle&, std::vector<detail::buffer_ref>, const std::vector<int>&,
                    const std::string&>(),
           nb::keep_alive<1, 2>())
      .def("set_options", set_options, nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg(), nb::arg(),
           nb::arg(), nb::arg())
      .def("launch", &call_handle::launch)
      .def("queue", &call_handle::queue)
      .def("join_batch", &call_handle::join_batch);
}

}  // namespace tasuki::python
