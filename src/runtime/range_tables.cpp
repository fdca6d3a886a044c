#include "runtime/range_tables.hpp"

#include <algorithm>
#include <tasuki/device_span.hpp>
#include <vector>

#include "runtime/own_bodies.hpp"
#include "sched/calls.hpp"

namespace tasuki::detail {

job with_range_table(const char* name, const call& request, const body_source& batched,
                     function_ref<job, const call&> verb) {
  // The verb refuses an empty handle by its number among the user's own accesses.
  const auto is_empty = [](const flat_access& each) { return each.buffer->target() == nullptr; };
  if (batched.table_entries == 0 || std::ranges::any_of(request.accesses, is_empty)) [[likely]]
    return verb(request);
  engine& runtime = request.runtime;
  const std::size_t bytes = batched.table_entries * sizeof(device_span<std::byte>);
  const buffer_ref table(
      runtime.make_buffer({.name = "table of spans", .where = request.where, .bytes = bytes}), 0, bytes);
  std::vector<flat_access> accesses{{&table, access_mode::read}};
  const call_options options = with_one_deadline(request.options);
  call_options limits = options;
  if (limits.stop.stop_requested()) limits.stop = {};  // so that the verb cancels it, as it would any job
  allocate_eagerly(runtime, {runtime, accesses, limits, request.where, request.refused, name});
  if (request.refused != nullptr && request.refused->code != errc{}) return {};
  accesses.insert(accesses.end(), request.accesses.begin(), request.accesses.end());
  return verb({runtime, accesses, options, request.where, request.refused});
}

}  // namespace tasuki::detail
