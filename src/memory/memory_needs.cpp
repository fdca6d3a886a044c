#include "memory/memory_needs.hpp"

namespace tasuki::detail {

memory_needs memory_needs::of(std::span<buffer_claim> claims, side where) {
  memory_needs needs;
  for (buffer_claim& each : claims) {
    storage& data = each.buffer->data;
    if (where == side::host && data.staged()) {
      if (each.buffer->device_only)
        throw failure(errc::unsupported,
                      describe(*each.buffer) + " is for kernels alone, and not for the host");
      if (each.range.empty()) continue;
      const bool starts_differ = each.accesses.back().range.begin != each.range.begin;  // and so may the types
      const storage_lock lock(data);
      needs.staging.emplace_back(&each, data.staging_for(each.range, starts_differ));
    } else if (data.home(where).missing() && (needs.homes.empty() || needs.homes.back().first != &data)) {
      needs.homes.emplace_back(&data, &data.home(where));
    }
  }
  return needs;
}

memory_needs memory_needs::at_birth(storage& data) {
  memory_needs needs;
  needs.homes.emplace_back(&data, data.eager_region());
  return needs;
}

std::size_t memory_needs::missing_bytes() const {
  std::size_t bytes = 0;
  for (const region* each : missing()) bytes += each->bytes();
  return bytes;
}

region_list memory_needs::missing() const {
  region_list all;
  for (const auto& [data, home] : homes) {
    if (home->missing()) all.push_back(home);
  }
  for (const auto& [held, area] : staging) {
    if (area->pinned.missing()) all.push_back(&area->pinned);
  }
  return all;
}

}  // namespace tasuki::detail
