#include "memory/transfers.hpp"

#include <algorithm>

#include "base/scope_exit.hpp"
#include "memory/copy_group.hpp"
#include "sync/polling.hpp"

namespace tasuki::detail {
namespace {

/// Up to here a copy costs less on the bus than in the driver.
constexpr std::size_t max_result_bytes = std::size_t{64} << 10;

bool is_result(const buffer_claim& held) { return held.exclusive && held.buffer->data.mirrors(); }

bool is_resident(const buffer_claim& held, side where) {
  const storage& data = held.buffer->data;
  if (where == side::device) return data.resident_on_device(held.exclusive);
  return data.kind() == placement::mapped || data.bytes() == 0;
}

bool wants_contents(const buffer_claim& held, const buffer_access& used) {
  return !used.range.empty() && held.buffer->data.wants_contents(used.mode == access_mode::overwrite);
}

bool wants_any_contents(const buffer_claim& held) {
  return std::ranges::any_of(held.accesses,
                             [&](const buffer_access& used) { return wants_contents(held, used); });
}

/// Needs the storage locked.
bool lacks_data(const buffer_claim& held, side where) {
  if (held.staging) return !held.staging->current && wants_any_contents(held);
  return std::ranges::any_of(held.accesses, [&](const buffer_access& used) {
    return wants_contents(held, used) && held.buffer->data.needs_stream(used.range, where);
  });
}

bool has_its_data(const buffer_claim& held, side where) {
  if (is_resident(held, where)) return true;
  const storage_lock lock(held.buffer->data);
  return !lacks_data(held, where);
}

void fetch(const copy_channel& channel, const buffer_claim& held, side where) {
  storage& data = held.buffer->data;
  if (held.staging) {
    data.fetch(channel, held.range, side::device);
    return data.fetch(channel, *held.staging);
  }
  for (const buffer_access& used : held.accesses) {
    if (wants_contents(held, used)) data.fetch(channel, used.range, where);
  }
}

void retain_for_copies(const buffer_claim& held, stream_slot& on) {
  on.retain(held.buffer);
  if (held.staging) on.retain(held.staging);
}

}  // namespace

/// Copies that share one event. Their storages stay locked until that has a fence, since they count as current
/// from the start.
class transfers::copy_run {
 public:
  copy_run(transfers& owner, stream_slot& on, side where, std::size_t bytes_before = 0) noexcept
      : owner_(owner), on_(on), where_(where), group_(where), bytes_(bytes_before) {}
  copy_run(const copy_run&) = delete;
  copy_run& operator=(const copy_run&) = delete;

  ~copy_run() TASUKI_UNANALYSED {  // NOLINT(bugprone-exception-escape): only if the heap fails
    if (locked_.empty()) return;
    std::ranges::for_each(group_.unsent(), copy_group::take_back);
    const fence copied = on_.record(nullptr);
    for (const auto& [data, range, to] : fetched_) data->pending_copies(to).add(range, copied);
    for (storage* each : locked_) each->unlock();
  }

  /// The claims must come in the order of locking.
  void add(const buffer_claim& held, bool grouped) TASUKI_UNANALYSED {
    storage& data = held.buffer->data;
    const bool has_lock = !locked_.empty() && locked_.back() == &data;
    if (!has_lock) data.lock();
    if (!lacks_data(held, where_)) return has_lock ? void() : data.unlock();
    if (!has_lock) locked_.push_back(&data);
    retain_for_copies(held, on_);
    if (where_ == side::host) {
      fence_set predecessors;
      owner_.add_download_predecessors(held, predecessors);
      owner_.streams_.follow(on_, predecessors);
    }
    copy_channel channel = owner_.channel_for(&held, on_, grouped ? group_.list() : nullptr, &fetched_);
    channel.run_bytes = &bytes_;
    fetch(channel, held, where_);
  }

  void send_group() { group_.send(owner_.channel_for(nullptr, on_)); }

 private:
  transfers& owner_;
  stream_slot& on_;
  side where_;
  copy_group group_;
  copy_list fetched_;
  std::size_t bytes_;
  boost::container::small_vector<storage*, 4> locked_;
};

copy_channel transfers::channel_for(const buffer_claim* held, const stream_slot& on, copy_list* group,
                                    copy_list* fetched) {
  if (before_copies) before_copies(held);
  return {device_, on.stream(), paced, uploads, downloads, group, fetched};
}

void transfers::add_predecessors(claim_span claims, side where, fence_set& into) {
  const done_test is_done = streams_.known_done;
  for (const buffer_claim& held : claims) {
    held.target->add_predecessors(held, into, is_done);
    if (is_resident(held, where)) continue;
    storage& data = held.buffer->data;
    const storage_lock lock(data);
    for (const buffer_access& used : held.accesses) {
      data.pending_copies(where).collect(used.range, into, is_done);
      if (used.writes()) data.pending_copies(opposite(where)).collect(used.range, into, is_done);
    }
  }
  into.erase_if(is_done);
}

/// Needs the storage locked. True if each byte has the same.
bool transfers::add_download_predecessors(const buffer_claim& held, fence_set& into) {
  const done_test is_done = streams_.known_done;
  bool alike = held.target->add_writes(held, into, is_done);
  if (held.staging)  // for zeros that another is making
    alike = held.buffer->data.pending_copies(side::device).collect(held.range, into, is_done) && alike;
  into.erase_if(is_done);
  return alike;
}

transfers::download transfers::plan_download(claim_span claims, fence_set& predecessors) {
  download plan = download::none;
  std::size_t bytes = 0;
  for (const buffer_claim& held : claims) {
    if (is_resident(held, side::host)) continue;
    const storage_lock lock(held.buffer->data);
    if (!lacks_data(held, side::host)) continue;
    fence_set own;
    const bool alike = add_download_predecessors(held, own) && (plan == download::none || own == predecessors);
    plan = alike && plan != download::after ? download::behind : download::after;
    predecessors.add(own);
    bytes += held.range.size();
  }
  return paced.is_large(bytes) ? download::aside : plan;
}

void transfers::start_copies(claim_pointers& claims, side where, stream_slot& on, bool grouped) {
  std::ranges::sort(claims, {}, [](const buffer_claim* held) { return held->buffer->id; });
  copy_run run(*this, on, where);
  for (const buffer_claim* held : claims) {
    if (!is_resident(*held, where)) run.add(*held, grouped);
  }
  if (grouped) run.send_group();
}

void transfers::copy_aside(claim_pointers& claims, side where, const owned_streams& thread, bool grouped) {
  if (std::ranges::all_of(claims, [where](const buffer_claim* held) { return has_its_data(*held, where); }))
    return;
  stream_slot& on = streams_.take_for_write_back(thread);
  const scope_exit give_back([&] { streams_.give_back(on); });
  start_copies(claims, where, on, grouped);
}

void transfers::start_uploads(claim_pointers& claims, stream_slot& on, const owned_streams& thread,
                              bool grouped) {
  if (on.done() != on.recorded()) {
    claim_pointers shared;
    for (const buffer_claim* each : claims) {
      if (!std::ranges::all_of(each->accesses, &buffer_access::writes)) shared.push_back(each);
    }
    copy_aside(shared, side::device, thread, grouped);
  }
  start_copies(claims, side::device, on, grouped);
}

void transfers::start_loads(claim_span claims, const owned_streams& thread) {
  claim_pointers paged;
  for (const buffer_claim& each : claims) {
    if (each.buffer->data.is_paged()) paged.push_back(&each);
  }
  copy_aside(paged, side::device, thread);
}

fence transfers::give_up_device_copy(tracked_buffer& buffer, byte_range range) {
  // It takes no place in the order, or a lease or a queued job would hold pages.
  buffer_access read{range};
  buffer_claim unplaced(&buffer);
  unplaced.add(read, buffer.data.bytes());
  if (!has_its_data(unplaced, side::host)) {
    // Many extents leave together. A stream for each would leave none for jobs, and they add up to a large
    // copy.
    stream_slot& on = streams_.take_last();
    const scope_exit give_back([&] { streams_.give_back(on); });
    copy_run(*this, on, side::host, paced.piece_bytes()).add(unplaced, false);
  }

  const storage_lock lock(buffer.data);
  fence_set copies;
  for (const side to : {side::host, side::device})
    buffer.data.pending_copies(to).collect(range, copies, streams_.known_done);
  for (const fence each : copies) {
    if (!streams_.of(each).has_reached(each.sequence())) return each;
  }
  buffer.data.drop_device_copy(range);
  return {};
}

/// Needs the storage locked. An eviction may have begun to download what the host is about to overwrite, since
/// the claim last looked. That copy waits only for other copies.
void transfers::await_write_backs(const buffer_claim& held) {
  fence_set copies;
  for (const buffer_access& used : held.accesses) {
    if (used.writes())
      held.buffer->data.pending_copies(side::host).collect(used.range, copies, streams_.known_done);
  }
  for (const fence each : copies) poll_until([&] { return streams_.of(each).has_reached(each.sequence()); });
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
    if (held.staging) spares_.forget(data, *held.staging);
    const storage_lock lock(data);
    if (where == side::host && data.is_paged()) await_write_backs(held);
    for (const buffer_access& used : held.accesses) {
      if (!used.writes()) continue;
      data.pending_copies(side::host).replace(used.range);
      data.pending_copies(side::device).replace(used.range);
    }
    if (held.staging) {
      held.staging->scrub();
      continue;  // its writes are noted when they are written back
    }
    for (const buffer_access& used : held.accesses) {
      if (where == side::host && wants_contents(held, used)) data.zero_on_host(used.range);
    }
    for (const buffer_access& used : held.accesses) {
      if (where == side::host && !wants_contents(held, used)) data.scrub_on_host(used.range);
    }
    for (const buffer_access& used : held.accesses) {
      if (used.writes()) data.written(used.range, data.staged() ? side::device : where);
    }
  }
}

ending transfers::write_back(buffer_claim& held, const owned_streams& thread) {
  ending result{.used = true};
  storage& data = held.buffer->data;
  stream_slot& on = streams_.take_for_write_back(thread);
  retain_for_copies(held, on);
  for (buffer_access& used : held.accesses) {
    if (!used.writes()) continue;
    const storage_lock lock(data);
    try {
      data.write_back(channel_for(&held, on), *held.staging, used.range);
    } catch (const failure& refused) {
      health_.declare_if_fatal(refused);
      held.staging->current = false;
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
  copy_group group(side::host);  // the claims keep everybody else from these ranges
  const scope_exit take_back([&] {
    for (const copied_range& part : group.unsent()) {
      const storage_lock lock(*part.data);
      copy_group::take_back(part);
    }
  });
  bool any = false;
  for (const buffer_claim* held : claims) {
    storage& data = held->buffer->data;
    if (!is_result(*held) || data.home(side::host).missing()) continue;
    const storage_lock lock(data);
    for (const buffer_access& used : held->accesses) {
      if (!used.writes() || used.range.size() > max_result_bytes) continue;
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
  if (!held.staging) return at_home(held, used, where);
  return {held.staging->at(used.range.begin), used.range.size()};
}

}  // namespace tasuki::detail
