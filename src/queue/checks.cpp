#include "queue/checks.hpp"

#include <algorithm>
#include <cstring>
#include <mutex>

#include "backend/checking/checking_backend.hpp"
#include "backend/checking/findings.hpp"
#include "base/text.hpp"
#include "queue/describe.hpp"
#include "queue/transfers.hpp"

namespace tasuki::detail::checks {
namespace {

thread_local running_body current;

use_label label_of(const task& user, const hold& held) {
  return std::make_shared<const std::string>(describe(user) + " on " + describe(*held.buffer));
}

/// A token has no memory, so one byte of its own stands in.
memory_use use_of(const task& user, const hold& held, const use& used, const use_label& who) {
  const view memory = held.buffer->is_token ? view{held.buffer.get(), 1} : memory_of(user, held, used);
  return {memory.data, memory.bytes, used.mode != access_mode::read, who};
}

/// Whether the user may count on nothing in this range.
bool is_discarded(const hold& held, const use& used) {
  return used.mode == access_mode::overwrite && !used.range.empty() &&
         std::ranges::none_of(held.uses, [&](const use& other) {
           return other.mode != access_mode::overwrite && other.range.overlaps(used.range);
         });
}

/// Overlapping uses get one mapping, so that their pointers compare as they do without checking.
void open_pages(task& user, const hold& held, const use_label& who) {
  storage& data = held.buffer->data;
  const auto open = [&](const std::byte* memory, byte_range range) {
    const std::byte* const device = data.kind() == placement::mapped ? nullptr : data.home(side::device).data();
    user.runtime->checker->pages.open(&held, {memory, range.size(), held.exclusive, who},
                                      device == nullptr ? nullptr : device + range.begin);
  };
  for (const window_ptr& each : held.staging) open(each->pinned.data(), each->range);
  if (data.staged() || data.bytes() == 0) return;
  byte_range hull = held.uses.front().range;
  for (const use& each : held.uses) hull.end = std::max(hull.end, each.range.end);
  open(data.home(side::host).data() + hull.begin, hull);
}

bool is_held_here(const resource::entry& claim, const thread_record& self) {
  task& owner = static_cast<task&>(*claim.owner);
  const std::lock_guard lock(owner.guard);
  const bool leased = owner.caller == &self && static_cast<const hold&>(*claim.place).attached != 0;
  return !claim.place->exclusive && (leased || owner.runner.load() == &self);
}

void declare_uses(task& job, const lane& on) {
  checking_backend& checker = *job.runtime->checker;
  for (const hold& held : job.holds) {
    const use_label who = label_of(job, held);
    for (const use& used : held.uses) {
      checker.uses.enqueue(on.stream(), use_of(job, held, used, who));
      if (is_discarded(held, used))
        checker.spoil(on.stream(), memory_of(job, held, used).data, used.range.size());
    }
  }
}

void declare_batch(task& carrier, const lane& on) {
  std::vector<std::pair<const void*, memory_use>> all;
  for (const task_ptr& job : carrier.load->jobs) {
    declare_uses(*job, on);
    for (const hold& held : job->holds) {
      const use_label who = label_of(*job, held);
      for (const use& used : held.uses) all.emplace_back(job.get(), use_of(*job, held, used, who));
    }
  }
  carrier.runtime->checker->uses.expect_apart(std::move(all));
}

}  // namespace

void body_scope::begin(task& job, const lane* on) {
  if (on != nullptr) (job.kind == verb::batch ? declare_batch : declare_uses)(job, *on);
  before_ = std::exchange(current, {&job, on == nullptr ? nullptr : on->stream()});  // a host job may launch
}

void body_scope::end() noexcept {
  current.job->runtime->checker->uses.close(current.job);
  current = before_;
}

void touch(const void* data, std::size_t bytes, bool writes, std::source_location where) {
  if (current.job == nullptr) return;
  if (graph_capture* const capture = this_thread().capturing) {
    capture->steps.emplace_back([=](lane&) {
      touch(data, bytes, writes, where);
      return true;
    });
    return;
  }
  const memory_use use{data, bytes, writes,
                       std::make_shared<const std::string>(describe(*current.job) +
                                                           " through check::touches at " + to_text(where))};
  ordering& uses = current.job->runtime->checker->uses;
  if (current.stream == nullptr) return uses.open(current.job, use);
  uses.enqueue(current.stream, use);
}

void before_copies(const task& user, const hold* held) {
  checking_backend::copy_for(held != nullptr ? *label_of(user, *held) : describe(user));
}

void begin_host_turn(task& user) {
  for (const hold& held : user.holds) {
    const use_label who = label_of(user, held);
    for (const use& used : held.uses) {
      user.runtime->checker->uses.open(&held, use_of(user, held, used, who));
      if (is_discarded(held, used)) {
        std::memset(memory_of(user, held, used).data, checking_backend::pattern, used.range.size());
      }
    }
    open_pages(user, held, who);
  }
}

void end_host_turn(task& user, const hold& held) {
  user.runtime->checker->pages.close(&held);
  user.runtime->checker->uses.close(&held);
}

view guarded(const task& user, const hold& held, view memory) {
  if (user.runs_on() == side::device) return memory;
  return {user.runtime->checker->pages.translate(&held, memory.data), memory.bytes};
}

void look_for_reentrant_read(task& call) {
  if (call.is_queued() || !call.may_wait || !call.caller->holds_something()) return;
  for (const hold& wanted : call.holds) {
    if (wanted.exclusive) continue;  // that is a deadlock already, and is refused as one
    for (const resource::entry& each : wanted.target->inspect().queue) {
      if (!each.granted) break;
      if (!is_held_here(each, *call.caller)) continue;
      return report_finding(finding_kind::reentrant_read,
                            concat("re-entrant read: ", describe(call), " reads ", describe(*wanted.buffer),
                                   "\n  which its thread holds by ", describe(each),
                                   "\n  a writer that came between the two would deadlock them"));
    }
  }
}

}  // namespace tasuki::detail::checks
