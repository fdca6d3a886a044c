#include "memory/memory_needs.hpp"

#include <algorithm>

namespace tasuki::detail {
namespace {

std::vector<staging_ptr> staging_for(const buffer_claim& staged) {
  if (staged.buffer->device_only)
    throw failure(errc::unsupported, describe(*staged.buffer) + " is for kernels alone, and not for the host");
  std::vector<byte_range> runs;
  for (const buffer_access& used : staged.accesses) {
    if (used.range.empty()) continue;
    if (runs.empty() || !runs.back().overlaps(used.range)) runs.push_back(used.range);
    runs.back().end = std::max(runs.back().end, used.range.end);
  }
  std::vector<staging_ptr> areas;
  areas.reserve(runs.size());
  const storage_lock lock(staged.buffer->data);
  for (const byte_range run : runs) areas.push_back(staged.buffer->data.staging_for(run));
  return areas;
}

}  // namespace

memory_needs memory_needs::of(std::span<buffer_claim> claims, side where) {
  memory_needs needs;
  for (buffer_claim& each : claims) {
    storage& data = each.buffer->data;
    if (where == side::host && data.staged()) {
      needs.staging.emplace_back(&each, staging_for(each));
    } else if (data.home(where).missing()) {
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

region_list memory_needs::missing() const {
  region_list all;
  for (const auto& [data, home] : homes) {
    if (home->missing()) all.push_back(home);
  }
  for (const auto& [held, areas] : staging) {
    for (const staging_ptr& each : areas) {
      if (each->pinned.missing()) all.push_back(&each->pinned);
    }
  }
  return all;
}

}  // namespace tasuki::detail
