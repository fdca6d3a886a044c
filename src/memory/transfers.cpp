#include "memory/transfers.hpp"

#include <algorithm>

#include "memory/copy_group.hpp"

namespace tasuki::detail {
namespace {

/// Up to here a copy costs less on the bus than in the driver.
constexpr std::size_t max_result_bytes = std::size_t{64} << 10;

bool is_result(const buffer_claim& held) {
  return held.exclusive && held.buffer->data.kind() == placement::mirrored;
}

bool is_resident(const buffer_claim& held, side where) {
  const storage& data = held.buffer->data;
  if (where == side::device) return data.resident_on_device(held.exclusive);
  return data.kind() == placement::mapped || data.bytes() == 0;
}

bool wants_contents(const buffer_claim& held, const buffer_access& used) {
  return !used.range.empty() && held.buffer->data.wants_contents(used.mode == access_mode::overwrite);
}

staging_area& staging_of(const buffer_claim& held, const buffer_access& used) {
  const auto start = [](const staging_ptr& each) { return each->range.begin; };
  return **std::prev(std::ranges::upper_bound(held.staging, used.range.begin, {}, start));
}

/// Needs the storage locked.
bool lacks_data(const buffer_claim& held, side where) {
  return std::ranges::any_of(held.accesses, [&](const buffer_access& used) {
    if (!wants_contents(held, used)) return false;
    return held.staging.empty() ? held.buffer->data.needs_stream(used.range, where)
                                : !staging_of(held, used).current;
  });
}

/// Needs the storage locked.
void add_copy_predecessors(const buffer_claim& held, fence_set& into) {
  into.add(held.target->last_write());
  if (!held.staging.empty())
    into.add(held.buffer->data.pending_copies(side::device));  // zeros that another is making
}

void fetch(const copy_channel& channel, const buffer_claim& held, side where) {
  storage& data = held.buffer->data;
  for (const buffer_access& used : held.accesses) {
    if (!wants_contents(held, used)) continue;
    if (held.staging.empty()) {
      data.fetch(channel, used.range, where);
    } else {
      staging_area& staging = staging_of(held, used);
      data.fetch(channel, staging.range, side::device);
      data.fetch(channel, staging);
    }
  }
}

void retain_for_copies(const buffer_claim& held, stream_slot& on) {
  on.retain(held.buffer);
  for (const staging_ptr& each : held.staging) on.retain(each);
}

}  // namespace

/// Copies that share one event. Their storages stay locked until that has a fence, since they count as current
/// from the start.
class transfers::copy_run {
 public:
  copy_run(transfers& owner, stream_slot& on, side where) noexcept : owner_(owner), on_(on), where_(where) {}
  copy_run(const copy_run&) = delete;
  copy_run& operator=(const copy_run&) = delete;

  ~copy_run() TASUKI_UNANALYSED {  // NOLINT(bugprone-exception-escape): only if the heap fails
    if (locked_.empty()) return;
    const fence copied = on_.record(nullptr);
    for (const buffer_claim* held : locked_) {
      storage& data = held->buffer->data;
      data.pending_copies(where_).add(copied);
      if (!held->staging.empty()) data.pending_copies(side::device).add(copied);
      data.unlock();
    }
  }

  /// The claims must come in the order of locking.
  void add(const buffer_claim& held, copy_list* group) TASUKI_UNANALYSED {
    if (locked_.empty() || locked_.back()->buffer != held.buffer) {
      held.buffer->data.lock();
      if (!lacks_data(held, where_)) return held.buffer->data.unlock();
      locked_.push_back(&held);
      retain_for_copies(held, on_);
      fence_set predecessors;
      add_copy_predecessors(held, predecessors);
      owner_.streams_.follow(on_, predecessors);
    }
    fetch(owner_.channel_for(&held, on_, group), held, where_);
  }

 private:
  transfers& owner_;
  stream_slot& on_;
  side where_;
  claim_pointers locked_;
};

copy_channel transfers::channel_for(const buffer_claim* held, const stream_slot& on, copy_list* group) {
  if (before_copies) before_copies(held);
  return channel_on(on, group);
}

void transfers::drop_finished(fence_set& fences) {
  fences.erase_if([&](fence each) { return streams_.is_done(each); });
}

void transfers::add_predecessors(claim_span claims, side where, fence_set& into) {
  for (const buffer_claim& held : claims) {
    held.target->add_predecessors(held, into);
    if (is_resident(held, where)) continue;
    storage& data = held.buffer->data;
    const storage_lock lock(data);
    for (const side to : {side::host, side::device}) {
      drop_finished(data.pending_copies(to));
      if (held.exclusive || to == where) into.add(data.pending_copies(to));
    }
  }
  drop_finished(into);
}

bool transfers::needs_download(claim_span claims, fence_set& predecessors) {
  bool needed = false;
  for (const buffer_claim& held : claims) {
    if (is_resident(held, side::host)) continue;
    const storage_lock lock(held.buffer->data);
    if (!lacks_data(held, side::host)) continue;
    needed = true;
    add_copy_predecessors(held, predecessors);
  }
  drop_finished(predecessors);
  return needed;
}

void transfers::start_copies(claim_pointers& claims, side where, stream_slot& on, bool grouped) {
  std::ranges::sort(claims, {}, [](const buffer_claim* held) { return held->buffer->id; });
  copy_run run(*this, on, where);
  copy_group group(where);
  for (const buffer_claim* held : claims) {
    if (!is_resident(*held, where)) run.add(*held, grouped ? group.list() : nullptr);
  }
  if (grouped) group.send(channel_for(nullptr, on));
}

void transfers::scrub_on_device(const claim_pointers& claims, stream_slot& on) {
  try {
    for (const buffer_claim* held : claims) {
      if (!held->exclusive || is_resident(*held, side::device)) continue;
      const storage_lock lock(held->buffer->data);
      for (const buffer_access& used : held->accesses) {
        if (!wants_contents(*held, used)) held->buffer->data.scrub(channel_for(held, on), used.range);
      }
    }
  } catch (const failure& refused) {
    // No event will follow the zeros that are enqueued, and their memory may soon be another buffer's.
    if (refused.code != errc::device_lost) device_.drain(on.stream());
    throw;
  }
}

void transfers::commit(claim_span claims, side where) {
  for (const buffer_claim& held : claims) {
    if (is_resident(held, where) || (where == side::device && !held.exclusive)) continue;
    storage& data = held.buffer->data;
    for (const staging_ptr& staging : held.staging) spares_.forget(data, *staging);
    const storage_lock lock(data);
    if (held.exclusive) {
      data.pending_copies(side::host).clear();
      data.pending_copies(side::device).clear();
    }
    for (const staging_ptr& staging : held.staging) staging->scrub();
    if (!held.staging.empty()) continue;  // its writes are noted when they are written back
    for (const buffer_access& used : held.accesses) {
      if (where == side::host && wants_contents(held, used)) data.zero_on_host(used.range);
    }
    for (const buffer_access& used : held.accesses) {
      if (where == side::host && !wants_contents(held, used)) data.scrub_on_host(used.range);
    }
    for (const buffer_access& used : held.accesses) {
      if (used.mode != access_mode::read) data.written(used.range, data.staged() ? side::device : where);
    }
  }
}

ending transfers::write_back(buffer_claim& held, const owned_streams& thread) {
  ending result{.used = true};
  storage& data = held.buffer->data;
  stream_slot& on = streams_.take_for_write_back(thread);
  retain_for_copies(held, on);
  for (buffer_access& used : held.accesses) {
    if (used.mode == access_mode::read || used.range.empty()) continue;
    const storage_lock lock(data);
    try {
      data.write_back(channel_for(&held, on), staging_of(held, used), used.range);
    } catch (const failure& refused) {
      health_.declare_if_fatal(refused);
      staging_of(held, used).current = false;
      used.outcome = effect::mark;
      if (!result.cause) result.cause = std::make_shared<failure>(refused);
    }
  }
  result.left = on.record(nullptr);
  streams_.give_back(on);
  return result;
}

void transfers::make_room_for_results(claim_span claims, memory_queue& memory, std::size_t pinned_limit) {
  for (const buffer_claim& held : claims) {
    storage& data = held.buffer->data;
    if (!is_result(held) || data.bytes() > max_result_bytes || !data.home(side::host).missing()) continue;
    try {
      if (!memory.provide_if_plentiful(data, side::host, pinned_limit / 8 * 7)) return;
    } catch (const failure& refused) {
      health_.declare_if_fatal(refused);
    }
  }
}

bool transfers::download_results(const claim_pointers& claims, stream_slot& on) {
  copy_group group(side::host);  // the claims keep everybody else from these storages
  bool any = false;
  for (const buffer_claim* held : claims) {
    storage& data = held->buffer->data;
    if (!is_result(*held) || data.home(side::host).missing()) continue;
    const storage_lock lock(data);
    for (const buffer_access& used : held->accesses) {
      if (used.mode == access_mode::read || used.range.size() > max_result_bytes) continue;
      data.fetch(channel_for(held, on, group.list()), used.range, side::host);
      any = true;
    }
  }
  if (!any) return false;
  try {
    group.send(channel_for(nullptr, on));
  } catch (const failure& refused) {
    health_.declare_if_fatal(refused);
  }
  return true;
}

view memory_of(const buffer_claim& held, const buffer_access& used, side where) {
  if (held.staging.empty()) return at_home(held, used, where);
  if (used.range.empty()) return {};
  const staging_area& staging = staging_of(held, used);
  return {staging.pinned.data() + (used.range.begin - staging.range.begin), used.range.size()};
}

}  // namespace tasuki::detail
