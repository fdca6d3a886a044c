// Runtimes, buffers and groups.

#include "base/text.hpp"
#include "c/boundary.hpp"

using namespace tasuki;
using namespace tasuki::c;
using detail::internals;

namespace {

runtime& of(tasuki_runtime* rt) { return non_null(rt, "the runtime").target; }

placement placement_of(int given, placement by_default) {
  if (given < TASUKI_DEFAULT_PLACEMENT || given > TASUKI_EVICTABLE)
    refuse(detail::concat(given, " is no placement"));
  return given == TASUKI_DEFAULT_PLACEMENT ? by_default : static_cast<placement>(given - TASUKI_MIRRORED);
}

options options_of(const tasuki_options& given) {
  check_flags(given.flags, TASUKI_CHECK);
  if (given.backend < TASUKI_AUTOMATIC || given.backend > TASUKI_CPU)
    refuse(detail::concat(given.backend, " is no backend"));
  options settings{.backend = static_cast<backend_kind>(given.backend),
                   .device = given.device,
                   .max_device_bytes = given.max_device_bytes,
                   .max_pinned_bytes = given.max_pinned_bytes,
                   .reserve_device_bytes = given.reserve_device_bytes,
                   .reserve_pinned_bytes = given.reserve_pinned_bytes,
                   .dispatchers = given.dispatchers,
                   .check = given.flags == TASUKI_CHECK,
                   .urgent_multiprocessors = given.urgent_multiprocessors};
  set_unless_zero(settings.max_pending_jobs, given.max_pending_jobs);
  set_unless_zero(settings.max_streams, given.max_streams);
  set_unless_zero(settings.max_jobs_per_stream, given.max_jobs_per_stream);
  return settings;
}

}  // namespace

tasuki_status tasuki_runtime_create(const tasuki_options* options, tasuki_runtime** made) {
  return guarded(__func__, [&] {
    make_handle(made, [&] { return tasuki_runtime{runtime(options_of(sized(options, "tasuki_options")))}; });
  });
}

void tasuki_runtime_destroy(tasuki_runtime* rt) { delete rt; }

tasuki_status tasuki_runtime_backend(const tasuki_runtime* rt, int* backend) {
  return guarded(__func__, [&] {
    non_null(backend, "the pointer for the result") =
        static_cast<int>(non_null(rt, "the runtime").target.backend());
  });
}

tasuki_status tasuki_runtime_shutdown_for(tasuki_runtime* rt, int64_t nanoseconds) {
  return guarded(__func__, [&] {
    if (!of(rt).shutdown_for(std::chrono::nanoseconds(nanoseconds), {}))
      throw error(errc::timed_out, "what had not begun is cancelled, and the rest goes on");
  });
}

tasuki_status tasuki_buffer_create(tasuki_runtime* rt, size_t bytes, const tasuki_buffer_options* options,
                                   tasuki_buffer** made) {
  return guarded(__func__, [&] {
    const tasuki_buffer_options given = sized(options, "tasuki_buffer_options");
    const buffer_options settings{text_of(given.name), placement_of(given.placement, placement::mirrored),
                                  limit_of(given.timeout_ns)};
    make_handle(
        made, [&] { return tasuki_buffer{internals::of(of(rt).make_buffer<std::byte>(bytes, settings, {}))}; });
  });
}

tasuki_status tasuki_buffer_adopt(tasuki_runtime* rt, void* memory, size_t bytes, CUstream_st* after,
                                  const tasuki_adopt_options* options, tasuki_buffer** made) {
  return guarded(__func__, [&] {
    const tasuki_adopt_options given = sized(options, "tasuki_adopt_options");
    check_flags(given.flags, TASUKI_READ_ONLY);
    adopt_options settings{text_of(given.name), placement_of(given.placement, placement::device)};
    if (given.on_release != nullptr) settings.on_release = [given] { given.on_release(given.context); };
    make_handle(made, [&] {
      const auto adopted = of(rt).adopt(static_cast<std::byte*>(memory), bytes, after, std::move(settings), {});
      return tasuki_buffer{internals::of(adopted), given.flags == TASUKI_READ_ONLY};
    });
  });
}

tasuki_status tasuki_token_create(tasuki_runtime* rt, const char* name, tasuki_buffer** made) {
  return guarded(__func__, [&] {
    make_handle(made, [&] { return tasuki_buffer{internals::of(of(rt).make_token(text_of(name), {}))}; });
  });
}

tasuki_status tasuki_buffer_slice(const tasuki_buffer* whole, size_t offset, size_t bytes,
                                  tasuki_buffer** made) {
  return guarded(__func__, [&] {
    const tasuki_buffer& given = non_null(whole, "the buffer");
    make_handle(made,
                [&] { return tasuki_buffer{given.target.slice(offset, bytes, 1, {}), given.is_read_only}; });
  });
}

tasuki_status tasuki_buffer_size(const tasuki_buffer* buffer, size_t* bytes) {
  return guarded(__func__, [&] {
    non_null(bytes, "the pointer for the result") = non_null(buffer, "the buffer").target.bytes();
  });
}

tasuki_status tasuki_buffer_clear_error(const tasuki_buffer* buffer) {
  return guarded(__func__, [&] { non_null(buffer, "the buffer").target.clear_error({}); });
}

void tasuki_buffer_destroy(tasuki_buffer* buffer) { delete buffer; }

tasuki_status tasuki_group_create(tasuki_runtime* rt, const tasuki_group_options* options,
                                  tasuki_group** made) {
  return guarded(__func__, [&] {
    const tasuki_group_options given = sized(options, "tasuki_group_options");
    group_options settings{text_of(given.name)};
    set_unless_zero(settings.max_pending, given.max_pending);
    set_unless_zero(settings.max_in_flight, given.max_in_flight);
    make_handle(made, [&] { return tasuki_group{of(rt).make_group(settings, {})}; });
  });
}

tasuki_status tasuki_group_stats(const tasuki_group* group, tasuki_group_statistics* figures) {
  return guarded(__func__, [&] {
    check_size("tasuki_group_statistics", non_null(figures, "the pointer for the result").size,
               sizeof *figures);
    const group_statistics now = non_null(group, "the group").target.stats();
    *figures = {.size = sizeof *figures,
                .jobs_succeeded = now.jobs_succeeded,
                .jobs_failed = now.jobs_failed,
                .jobs_cancelled = now.jobs_cancelled,
                .jobs_timed_out = now.jobs_timed_out,
                .calls_overloaded = now.calls_overloaded,
                .calls_timed_out = now.calls_timed_out,
                .pending = now.pending,
                .in_flight = now.in_flight,
                .wait_median_ns = now.wait_median.count(),
                .wait_p99_ns = now.wait_p99.count()};
  });
}

void tasuki_group_destroy(tasuki_group* group) { delete group; }
