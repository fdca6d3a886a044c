// The verbs, with their leases and batches.

#include <array>
#include <stdexcept>
#include <tasuki/batch.hpp>
#include <tasuki/detail/bindings.hpp>

#include "base/text.hpp"
#include "c/bodies.hpp"

using namespace tasuki;
using namespace tasuki::c;
using detail::concat;
using detail::view;

struct tasuki_lease {
  std::vector<detail::lease_ref> parts;
};
struct tasuki_batch_kind {
  detail::kind_handle target;
};

namespace {

detail::flat_access access_of(const tasuki_access& given, std::size_t index) {
  const auto wrong = [&](const char* how) { refuse(concat("accesses[", index, "] ", how)); };
  if (given.buffer == nullptr) wrong("has a null buffer");
  if (given.mode < TASUKI_READS || given.mode > TASUKI_WRITES)
    wrong("has a mode that is not TASUKI_READS, TASUKI_WRITES or TASUKI_OVERWRITES");
  if (given.mode != TASUKI_READS && given.buffer->is_read_only) wrong("writes memory that is TASUKI_READ_ONLY");
  using enum detail::access_mode;
  constexpr std::array modes{read, overwrite, write};
  return {&given.buffer->target, modes[static_cast<std::size_t>(given.mode - TASUKI_READS)]};
}

/// Calls `verb(detail::call)`, and throws if that is refused.
template <class Verb>
auto make_call(tasuki_runtime* rt, const tasuki_call* call, Verb verb) {
  detail::engine& engine = *detail::internals::of(non_null(rt, "the runtime").target);
  const tasuki_call given = sized(&non_null(call, "the call"), "tasuki_call");
  check_flags(given.flags, TASUKI_URGENT | TASUKI_TRY | TASUKI_DROPPABLE | TASUKI_WHEN_READY);
  const auto has = [&](unsigned flag) { return (given.flags & flag) != 0; };
  if (given.access_count != 0) non_null(given.accesses, "tasuki_call::accesses");
  if (given.after_count != 0) non_null(given.after, "tasuki_call::after");
  if (given.accesses != nullptr && given.access_count == 0) refuse("there are accesses, but access_count is 0");
  if (given.after != nullptr && given.after_count == 0)
    refuse("there are jobs to follow, but after_count is 0");

  std::vector<detail::flat_access> accesses;
  for (std::size_t i = 0; i != given.access_count; ++i) accesses.push_back(access_of(given.accesses[i], i));
  detail::call_options options;
  for (std::size_t i = 0; i != given.after_count; ++i)
    options.after.push_back(non_null(given.after[i], "a job in tasuki_call::after").target);
  options.name = text_of(given.name);
  if (given.group != nullptr) options.group = given.group->target;
  options.timeout = limit_of(given.timeout_ns);
  options.priority = has(TASUKI_URGENT) ? priority::urgent : priority::normal;
  options.droppable = has(TASUKI_DROPPABLE);
  options.when_ready = has(TASUKI_WHEN_READY);
  return detail::call_or_refuse({engine, accesses, options, {}, nullptr}, has(TASUKI_TRY), verb);
}

template <class Verb>
void make_job(tasuki_runtime* rt, const tasuki_call* call, tasuki_job** made, Verb verb) {
  if (made == nullptr) return static_cast<void>(make_call(rt, call, verb));
  make_handle(made, [&] { return tasuki_job{make_call(rt, call, verb)}; });
}

auto callable_of(const tasuki_body& given, const detail::call& request) {
  check_size("tasuki_body", given.size, sizeof given);
  non_null(given.run, "the body's function");
  return [given, count = request.accesses.size(), owned = owned_context(given.context, given.destroy)](
             stream where, const view* views) {
    const std::vector<tasuki_span> spans = spans_of(views, count);
    run_body(given.watch_module, where,
             [&](tasuki_stream on) { return given.run(given.context, on, spans.data(), count); });
  };
}

using queued_verb = job (*)(const detail::call&, const detail::body_source&);

void queue_body(queued_verb verb, tasuki_runtime* rt, const tasuki_call* call, const tasuki_body& body,
                tasuki_job** made) {
  make_job(rt, call, made, [&](const detail::call& request) {
    auto callable = callable_of(body, request);
    detail::body_source source = detail::source_of(callable);
    source.trivial_destructor = body.destroy == nullptr;
    return verb(request, source);
  });
}

void join_batch(queued_verb verb, tasuki_runtime* rt, const tasuki_call* call, const tasuki_batch_kind* kind,
                void* value, tasuki_job** made) {
  make_job(rt, call, made, [&](const detail::call& request) {
    auto write_item = [value, count = request.accesses.size(), spans = std::vector<tasuki_span>()](
                          stream, const view* views) mutable {
      spans = spans_of(views + 1, count);
      ::new (views->data) tasuki_batch_job{spans.data(), count, value, 0};
    };
    const auto share = detail::share_of(non_null(kind, "the batch kind").target);
    return verb(request, detail::item_source_of(write_item, share));
  });
}

template <class Verb>
void take_lease(tasuki_runtime* rt, const tasuki_call* call, tasuki_span* spans, tasuki_lease** made,
                Verb verb) {
  make_handle(made, [&] {
    return make_call(rt, call, [&](const detail::call& request) {
      if (!request.accesses.empty()) non_null(spans, "the array for the spans");
      tasuki_lease granted{std::vector<detail::lease_ref>(request.accesses.size())};
      verb(request, granted.parts);
      return granted;
    });
  });
  for (const detail::lease_ref& each : (*made)->parts) *spans++ = {each.memory().data, each.memory().bytes};
}

}  // namespace

tasuki_status tasuki_launch(tasuki_runtime* rt, const tasuki_call* call, tasuki_body body, tasuki_job** job) {
  return guarded(__func__, [&] {
    make_job(rt, call, job, [&](const detail::call& request) {
      auto callable = callable_of(body, request);
      return detail::launch(request, detail::borrowed_body::of(callable));
    });
    if (body.destroy != nullptr) body.destroy(body.context);
  });
}

tasuki_status tasuki_submit(tasuki_runtime* rt, const tasuki_call* call, tasuki_body body, tasuki_job** job) {
  return guarded(__func__, [&] { queue_body(detail::submit, rt, call, body, job); });
}

tasuki_status tasuki_on_host(tasuki_runtime* rt, const tasuki_call* call, tasuki_body body, tasuki_job** job) {
  return guarded(__func__, [&] { queue_body(detail::on_host, rt, call, body, job); });
}

tasuki_status tasuki_lease_host(tasuki_runtime* rt, const tasuki_call* call, tasuki_span* spans,
                                tasuki_lease** lease) {
  return guarded(__func__, [&] { take_lease(rt, call, spans, lease, detail::lease); });
}

tasuki_status tasuki_lease_on(tasuki_runtime* rt, const tasuki_call* call, CUstream_st* stream,
                              tasuki_span* spans, tasuki_lease** lease) {
  return guarded(__func__, [&] {
    take_lease(rt, call, spans, lease, [&](const detail::call& request, std::span<detail::lease_ref> granted) {
      if (request.refused != nullptr) refuse("it takes no TASUKI_TRY: give it a time limit");
      detail::lease_on(request, stream, granted);
    });
  });
}

tasuki_status tasuki_lease_detach(tasuki_lease* lease) {
  return guarded(__func__, [&] {
    for (detail::lease_ref& each : non_null(lease, "the lease").parts) {
      each.check_may_travel();
      each.detach();
    }
  });
}

void tasuki_lease_release(tasuki_lease* lease) { delete lease; }

void tasuki_lease_fail(tasuki_lease* lease) {
  if (lease == nullptr) return;
  for (detail::lease_ref& each : lease->parts) each.fail("tasuki_lease_fail ended it");
  delete lease;
}

tasuki_status tasuki_batch_kind_create(tasuki_runtime* rt, const tasuki_batch_options* options,
                                       tasuki_batch_kind** made) {
  return guarded(__func__, [&] {
    const tasuki_batch_options given = sized(options, "tasuki_batch_options");
    non_null(given.run, "the kind's function");
    if (given.max_delay_ns < 0) refuse("max_delay_ns is negative");
    batch_options settings{.name = text_of(given.name),
                           .max_delay = std::chrono::duration_cast<std::chrono::microseconds>(
                               std::chrono::nanoseconds(given.max_delay_ns))};
    set_unless_zero(settings.max_size, given.max_size);
    const auto accepted = std::make_shared<std::optional<owned_context>>();
    const auto run = [given, accepted](stream where, detail::batch_view& all) {
      auto* const jobs =
          static_cast<tasuki_batch_job*>(const_cast<void*>(all.items));  // `join_batch` made them
      run_body(given.watch_module, where,
               [&](tasuki_stream on) { return given.run(given.context, on, jobs, all.size); });
      for (std::size_t i = 0; i != all.size; ++i) {
        if (jobs[i].failed == 0) continue;
        all.fail(
            i, std::make_exception_ptr(std::runtime_error(concat("its `failed` was set to ", jobs[i].failed))));
      }
    };
    make_handle(made, [&] {
      return tasuki_batch_kind{detail::make_batcher(non_null(rt, "the runtime").target,
                                                    {run, sizeof(tasuki_batch_job), false}, settings, {})};
    });
    accepted->emplace(owned_context(given.context, given.destroy));
  });
}

void tasuki_batch_kind_destroy(tasuki_batch_kind* kind) { delete kind; }

tasuki_status tasuki_launch_batched(tasuki_runtime* rt, const tasuki_call* call, const tasuki_batch_kind* kind,
                                    void* value, tasuki_job** job) {
  return guarded(__func__, [&] { join_batch(detail::launch, rt, call, kind, value, job); });
}

tasuki_status tasuki_submit_batched(tasuki_runtime* rt, const tasuki_call* call, const tasuki_batch_kind* kind,
                                    void* value, tasuki_job** job) {
  return guarded(__func__, [&] { join_batch(detail::submit, rt, call, kind, value, job); });
}
