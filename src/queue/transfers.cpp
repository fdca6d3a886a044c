#include "queue/transfers.hpp"

#include <algorithm>
#include <cassert>
#include <mutex>

#include "memory/copy_group.hpp"
#include "queue/checks.hpp"
#include "queue/describe.hpp"
#include "queue/engine.hpp"

namespace tasuki::detail {
namespace {

/// Locks a storage, and settles it at the end.
class storage_lock {
 public:
  explicit storage_lock(storage& data) noexcept : data_(data) { data_.guard.lock(); }
  storage_lock(const storage_lock&) = delete;
  storage_lock& operator=(const storage_lock&) = delete;
  ~storage_lock() { unlock(data_); }

  static void unlock(storage& data) noexcept {
    data.settle();
    data.guard.unlock();
  }

 private:
  storage& data_;
};

bool is_settled(const task& user, const hold& held) {
  const storage& data = held.buffer->data;
  if (user.runs_on() == side::device) return data.settled_on_device(held.exclusive);
  return data.kind() == placement::mapped || data.bytes() == 0;
}

bool wants_contents(const hold& held, const use& used) {
  return !used.range.empty() && held.buffer->data.wants_contents(used.mode == access_mode::overwrite);
}

window& window_of(const hold& held, const use& used) {
  const auto start = [](const window_ptr& each) { return each->range.begin; };
  return **std::prev(std::ranges::upper_bound(held.staging, used.range.begin, {}, start));
}

/// Needs the storage locked.
bool lacks_data(const hold& held, side where) {
  return std::ranges::any_of(held.uses, [&](const use& used) {
    if (!wants_contents(held, used)) return false;
    return held.staging.empty() ? held.buffer->data.needs_stream(used.range, where)
                                : !window_of(held, used).current;
  });
}

/// Needs the storage locked.
void add_copy_predecessors(const hold& held, mark_set& into) {
  into.add(held.target->last_write());
  if (!held.staging.empty())
    into.add(held.buffer->data.arrivals(side::device));  // zeros that another is making
}

copy_channel channel_for(const task& user, const hold& held, const lane& on, copy_group* group = nullptr) {
  if (user.runtime->checker != nullptr) checks::before_copies(user, &held);
  return channel_on(*user.runtime, on, group);
}

void send(copy_group& group, const task& carrier, const lane& on) {
  if (carrier.runtime->checker != nullptr) checks::before_copies(carrier, nullptr);
  group.send(channel_on(*carrier.runtime, on));
}

void fetch(const copy_channel& channel, const hold& held, side where) {
  storage& data = held.buffer->data;
  for (const use& used : held.uses) {
    if (!wants_contents(held, used)) continue;
    if (held.staging.empty()) {
      data.fetch(channel, used.range, where);
    } else {
      window& staging = window_of(held, used);
      data.fetch(channel, staging.range, side::device);
      data.fetch(channel, staging);
    }
  }
}

using hold_list = boost::container::small_vector<const hold*, 4>;

void sort_for_locking(hold_list& holds) {
  std::ranges::sort(holds, {}, [](const hold* held) { return held->buffer.get(); });
}

/// Copies that share one event. Their storages stay locked until that has a mark, since they count as current
/// from the start.
class copy_run {
 public:
  copy_run(lane& on, side where) noexcept : on_(on), where_(where) {}
  copy_run(const copy_run&) = delete;
  copy_run& operator=(const copy_run&) = delete;

  ~copy_run() {  // NOLINT(bugprone-exception-escape): only if the heap fails
    if (locked_.empty()) return;
    on_.record();
    const mark copied = on_.publish(nullptr);
    for (const hold* held : locked_) {
      storage& data = held->buffer->data;
      data.arrivals(where_).add(copied);
      if (!held->staging.empty()) data.arrivals(side::device).add(copied);
      storage_lock::unlock(data);
    }
  }

  /// The holds must come in the order of locking.
  void add(const task& user, const hold& held, copy_group* group = nullptr) {
    assert(locked_.empty() || !(held.buffer < locked_.back()->buffer));
    if (is_settled(user, held)) return;
    if (locked_.empty() || locked_.back()->buffer != held.buffer) {
      held.buffer->data.guard.lock();
      if (!lacks_data(held, where_)) return storage_lock::unlock(held.buffer->data);
      locked_.push_back(&held);
      on_.retain(held);
      mark_set predecessors;
      add_copy_predecessors(held, predecessors);
      for (const mark each : predecessors) on_.follow(each);
    }
    fetch(channel_for(user, held, on_, group), held, where_);
  }

 private:
  lane& on_;
  side where_;
  hold_list locked_;
};

/// Up to here a copy costs less on the bus than in the driver.
constexpr std::size_t max_result_bytes = std::size_t{64} << 10;

bool is_result(const hold& held) { return held.exclusive && held.buffer->data.kind() == placement::mirrored; }

void drop_finished(engine& runtime, mark_set& marks) {
  marks.erase_if([&](mark each) { return runtime.lanes.is_done(each); });
}

}  // namespace

copy_channel channel_on(engine& runtime, const lane& on, copy_group* group) {
  return {*runtime.device, on.stream(), runtime.counts.uploads, runtime.counts.downloads, group};
}

std::vector<window_ptr> windows_for(const hold& staged) {
  if (staged.buffer->device_only)
    throw failure(errc::unsupported, describe(*staged.buffer) + " is for kernels alone, and not for the host");
  std::vector<byte_range> runs;
  for (const use& used : staged.uses) {
    if (used.range.empty()) continue;
    if (runs.empty() || !runs.back().overlaps(used.range)) runs.push_back(used.range);
    runs.back().end = std::max(runs.back().end, used.range.end);
  }
  std::vector<window_ptr> windows;
  windows.reserve(runs.size());
  const storage_lock lock(staged.buffer->data);
  for (const byte_range run : runs) windows.push_back(staged.buffer->data.window_for(run));
  return windows;
}

void note_if_settled(task& user) {
  user.settled = std::ranges::all_of(user.holds, [&](const hold& held) { return is_settled(user, held); });
}

void add_predecessors(task& user, mark_set& into) {
  for (const hold& held : user.holds) {
    held.target->add_predecessors(held, into);
    if (user.settled || is_settled(user, held)) continue;
    storage& data = held.buffer->data;
    const storage_lock lock(data);
    for (const side where : {side::host, side::device}) {
      drop_finished(*user.runtime, data.arrivals(where));
      if (held.exclusive || where == user.runs_on()) into.add(data.arrivals(where));
    }
  }
  drop_finished(*user.runtime, into);
}

bool needs_download(task& user, mark_set& predecessors) {
  bool needed = false;
  for (const hold& held : user.holds) {
    if (is_settled(user, held)) continue;
    const storage_lock lock(held.buffer->data);
    if (!lacks_data(held, side::host)) continue;
    needed = true;
    add_copy_predecessors(held, predecessors);
  }
  drop_finished(*user.runtime, predecessors);
  return needed;
}

[[gnu::noinline]] void start_copies(task& user, lane& on) {
  hold_list wanted;
  for (const hold& held : user.holds) wanted.push_back(&held);
  sort_for_locking(wanted);
  copy_run run(on, user.runs_on());
  for (const hold* held : wanted) run.add(user, *held);
}

void start_uploads(task& carrier, lane& on) {
  hold_list wanted;
  for (const task_ptr& job : carrier.load->jobs) {
    if (job->settled) continue;
    for (const hold& held : job->holds) wanted.push_back(&held);
  }
  sort_for_locking(wanted);
  copy_run run(on, side::device);
  copy_group group(side::device);
  for (const hold* held : wanted) run.add(static_cast<const task&>(*held->owner), *held, &group);
  send(group, carrier, on);
}

void make_room_for_results(task& job) {
  engine& runtime = *job.runtime;
  for (const hold& held : job.holds) {
    if (!is_result(held) || held.buffer->data.bytes() > max_result_bytes) continue;
    region* const host = &held.buffer->data.home(side::host);
    if (!host->missing()) continue;
    const std::size_t left_alone = runtime.memory.limit(side::host) / 8 * 7;
    if (runtime.memory.consider({&host, 1}, left_alone).verdict != heap::outlook::fits) return;
    try {
      runtime.memory.provide({&host, 1}, [] {});
    } catch (const failure& refused) {
      runtime.fault.declare_if_fatal(refused);
    }
    runtime.memory_waits.serve();  // what it took may have dashed another's hopes
  }
}

bool download_results(task& carrier, lane& on) {
  copy_group group(side::host);  // the jobs' claims keep everybody else from these storages
  bool any = false;
  for (const task_ptr& job : carrier.load->jobs) {
    for (const hold& held : job->holds) {
      storage& data = held.buffer->data;
      if (!is_result(held) || data.home(side::host).missing()) continue;
      const storage_lock lock(data);
      for (const use& used : held.uses) {
        if (used.mode == access_mode::read || used.range.size() > max_result_bytes) continue;
        data.fetch(channel_for(*job, held, on, &group), used.range, side::host);
        any = true;
      }
    }
  }
  if (!any) return false;
  try {
    send(group, carrier, on);
  } catch (const failure& refused) {
    carrier.runtime->fault.declare_if_fatal(refused);
  }
  return true;
}

void scrub_on_device(std::span<const task_ptr> jobs, lane& on) {
  const auto scrub = [&](const task& job, const hold& held) {
    if (!held.exclusive || is_settled(job, held)) return;
    const storage_lock lock(held.buffer->data);
    for (const use& used : held.uses) {
      if (!wants_contents(held, used)) held.buffer->data.scrub(channel_for(job, held, on), used.range);
    }
  };
  try {
    for (const task_ptr& job : jobs) {
      for (const hold& held : job->holds) scrub(*job, held);
    }
  } catch (const failure& refused) {
    // No event will follow the zeros that are enqueued, and their memory may soon be another buffer's.
    if (refused.code != errc::device_lost) on.runtime().device->drain(on.stream());
    throw;
  }
}

[[gnu::noinline]] void commit(task& user) {
  const side where = user.runs_on();
  for (const hold& held : user.holds) {
    if (is_settled(user, held) || (where == side::device && !held.exclusive)) continue;
    storage& data = held.buffer->data;
    for (const window_ptr& staging : held.staging) user.runtime->spares.forget(data, *staging);
    const storage_lock lock(data);
    if (held.exclusive) {
      data.arrivals(side::host).clear();
      data.arrivals(side::device).clear();
    }
    for (const window_ptr& staging : held.staging) staging->scrub();
    if (!held.staging.empty()) continue;  // its writes are noted when they are written back
    for (const use& used : held.uses) {
      if (where == side::host && wants_contents(held, used)) data.zero_on_host(used.range);
    }
    for (const use& used : held.uses) {
      if (where == side::host && !wants_contents(held, used)) data.scrub_on_host(used.range);
    }
    for (const use& used : held.uses) {
      if (used.mode != access_mode::read) data.written(used.range, data.staged() ? side::device : where);
    }
  }
}

view memory_of(const task& user, const hold& held, const use& used) {
  if (held.staging.empty()) return at_home(held, used, user.runs_on());
  if (used.range.empty()) return {};
  const window& staging = window_of(held, used);
  return {staging.pinned.data() + (used.range.begin - staging.range.begin), used.range.size()};
}

[[gnu::noinline]] view view_of(const task& user, const hold& held, const use& used) {
  const view memory = memory_of(user, held, used);
  if (user.runtime->checker == nullptr) [[likely]]
    return memory;
  return checks::guarded(user, held, memory);
}

view_list::view_list(const task& user, std::size_t spare) : views_(spare + user.uses.size()) {
  view* const views = data() + spare;
  // Only the host goes through staging.
  const bool direct = user.runs_on() == side::device && user.runtime->checker == nullptr;
  for (const hold& held : user.holds) {
    for (const use& used : held.uses) {
      std::construct_at(views + used.argument,
                        direct ? at_home(held, used, side::device) : view_of(user, held, used));
    }
  }
}

ending write_back(task& user, hold& held, failure_ptr cause) {
  ending result{.used = true, .cause = std::move(cause)};
  engine& runtime = *user.runtime;
  // Once the runtime has stopped, nothing can read the buffer again.
  if (held.staging.empty() || !held.exclusive || process::exiting() || !runtime.admissions.extend())
    return result;

  storage& data = held.buffer->data;
  lane& on = runtime.lanes.take_for_write_back();
  on.retain(held);
  for (use& used : held.uses) {
    if (used.mode == access_mode::read || used.range.empty()) continue;
    const storage_lock lock(data);
    try {
      data.write_back(channel_for(user, held, on), window_of(held, used), used.range);
    } catch (const failure& refused) {
      runtime.fault.declare_if_fatal(refused);
      window_of(held, used).current = false;
      used.outcome = effect::mark;
      if (!result.cause) result.cause = std::make_shared<failure>(refused.in(describe(user)));
    }
  }
  on.record();
  result.left = on.publish(nullptr);
  runtime.lanes.give_back(on);
  runtime.admissions.leave();
  return result;
}

}  // namespace tasuki::detail
