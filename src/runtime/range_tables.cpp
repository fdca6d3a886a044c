#include "runtime/range_tables.hpp"

#include <tasuki/device_span.hpp>
#include <vector>

#include "runtime/own_bodies.hpp"
#include "sched/calls.hpp"

namespace tasuki::detail {

job with_range_table(const char* name, const call& request, const body_source& batched,
                     function_ref<job, const call&> verb) {
  if (batched.table_entries == 0) [[likely]]
    return verb(request);
  engine& runtime = request.runtime;
  const std::size_t bytes = batched.table_entries * sizeof(device_span<std::byte>);
  const buffer_ref table(
      runtime.make_buffer({.name = "table of spans", .where = request.where, .bytes = bytes}), 0, bytes);
  std::vector<flat_access> accesses{{&table, access_mode::read}};
  const call_options options = with_one_deadline(request.options);
  allocate_eagerly(runtime, {runtime, accesses, options, request.where, request.refused, name});
  if (request.refused != nullptr && request.refused->code != errc{}) return {};
  accesses.insert(accesses.end(), request.accesses.begin(), request.accesses.end());
  return verb({runtime, accesses, options, request.where, request.refused});
}

}  // namespace tasuki::detail
