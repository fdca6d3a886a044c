#include "sched/describe.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "sched/member_pool.hpp"

namespace tasuki::detail {
namespace {

constexpr std::size_t max_listed = 4;

const char* name_of(verb kind, const char* shown_as) noexcept {
  constexpr std::array names{"launch", "lease",   "lease_on",   "make_buffer",
                             "submit", "on_host", "lease_then", "batch"};
  return shown_as != nullptr ? shown_as : names[static_cast<std::size_t>(kind)];
}

std::string with_name(const std::string& name) { return name.empty() ? name : ' ' + quote(name); }

std::string describe_holders(tracked_buffer& buffer, const claim& waiting, const resource::standing& now) {
  std::string text;
  bool explained = false;
  for (const resource::entry& each :
       buffer.order.list({.range = waiting.range, .before = now.place, .most = max_listed})) {
    if (!each.granted) continue;
    text += (text.empty() ? ", held by " : " and ") + describe(each);
    explained = explained || conflicts(*each.held, waiting.extent(), waiting.exclusive);
  }
  // Or it would seem that reads hold up a read.
  return explained ? text : text + ", behind " + describe(*now.blocker);
}

std::string describe_member_wait(task& call) {
  const std::shared_ptr<member_pool> pool = call.shared_pool();
  if (!pool) return "a member of its pool";
  std::string text = "a member of " + describe(*pool);
  const std::vector<task_ptr> holders = pool->holders();
  for (std::size_t i = 0; i != std::min(holders.size(), max_listed); ++i)
    text += (i == 0 ? ", held by " : " and ") + describe(*holders[i]);
  return text;
}

std::string describe_predecessor(task& call) {
  for (const task_ptr& each : call.predecessors()) {
    if (each->state().has_finished()) continue;
    return describe(*each) + (each->borrower() ? ", and " + describe_wait(*each) : "");
  }
  return "an earlier job";
}

}  // namespace

const char* name_of(const call_facts& call) noexcept { return name_of(call.kind, call.shown_as); }

std::string describe_part(const claim& held) { return held.whole ? "" : " bytes " + to_text(held.range); }

std::string describe(const member_pool& members) {
  return concat("the pool of ", members.size(), " (made at ", to_text(members.where), ')');
}

std::string describe(const tenant& group) {
  return group.name.empty() ? concat("group #", group.id) : "group " + quote(group.name);
}

std::string describe(const thread_record& thread) {
  return "thread " + std::to_string(thread.tid) + with_name(thread.name);
}

std::string describe(const job_group& call) {
  const call_facts& facts = call.facts();
  const std::string origin = at(facts.where) + (facts.group ? " in " + describe(*facts.group) : "");
  if (facts.is_lease() || facts.kind == verb::make_buffer || facts.kind == verb::batch) {
    return name_of(facts) + with_name(facts.name) + origin;
  }
  return "job #" + std::to_string(facts.id) + with_name(facts.name) + " (" + name_of(facts) + origin + ')';
}

std::string describe_fully(task& call) {
  std::string text = describe(call);
  auto buffers = call.buffers();
  const auto repeated = std::ranges::unique(buffers, {}, [](const auto& each) { return each.second; });
  buffers.erase(repeated.begin(), repeated.end());
  for (std::size_t i = 0; i != std::min(buffers.size(), max_listed); ++i) {
    text += (i == 0 ? " on " : ", ") + describe(*buffers[i].second);
  }
  if (buffers.size() > max_listed) text += concat(" and ", buffers.size() - max_listed, " more");
  return text;
}

std::string describe_call(verb kind, const call& request) {
  return name_of(kind, request.shown_as) + with_name(request.options.name) + at(request.where);
}

std::string describe(const resource::entry& claim) {
  task& owner = owner_of(*claim.held);
  const std::string mode = claim.held->exclusive ? "write" : "read";
  const std::string part = describe_part(*claim.held);
  if (!owner.facts().is_lease()) return describe(owner) + " to " + mode + part;
  const task::claim_status status = owner.status_of(static_cast<const buffer_claim&>(*claim.held));
  const bool detached = status.leased && !status.attached;
  return (detached ? "a detached " : "a ") + mode + ' ' + describe(owner) + (part.empty() ? "" : " on" + part) +
         (detached ? " from " : " of ") + describe(owner.caller());
}

std::string describe(stream_pool& streams, fence position) {
  // The copies for a job come just before it, and those for a lease just after the job that wrote the data.
  std::string what = "a copy";
  streams.of(position).visit_nearest(position.sequence(), [&](submission& nearest, std::uint64_t sequence) {
    const char* const copy = sequence < position.sequence() ? "a copy behind " : "a copy ahead of ";
    static_cast<job_group&>(nearest).for_each_job([&](const task& job) {
      what = (sequence == position.sequence() ? "" : copy) + describe(job);
      return false;
    });
  });
  return concat(what, " on stream ", position.slot());
}

std::string describe_wait(task& call) {
  scheduler& runtime = call.runtime();
  const wait_reason last = call.last_wait();
  if (last == wait_reason::room) {
    return concat("it waited for room among the pending jobs (max_pending_jobs is ", runtime.room.capacity(),
                  ")");
  }
  if (last == wait_reason::pending) {
    return concat("it waited for room among its group's pending jobs (max_pending is ",
                  call.facts().group->pending.capacity(), ")");
  }
  if (call.memory_ticket().is_waiting())
    return "it waited for memory: " + runtime.memory_waits.shortage_of(call.memory_ticket());
  for (const auto& [held, buffer] : call.buffers()) {
    const resource::standing now = buffer->order.standing_of(*held);
    if (now.blocker)
      return "it waited for " + describe(*buffer) + describe_part(*held) +
             describe_holders(*buffer, *held, now);
  }
  switch (last) {
    case wait_reason::predecessor:
      return "it waited for " + describe_predecessor(call);
    case wait_reason::device:
      return "it waited for " + describe(runtime.streams, call.last_event());
    case wait_reason::full_stream:
      return "it waited for room behind " + describe(runtime.streams, call.last_event());
    case wait_reason::no_stream:
      return "it waited for a stream";
    case wait_reason::pages:
      return "it waited for evictable pages to make way";
    case wait_reason::flight:
      return concat("it waited for room among its group's jobs in flight (max_in_flight is ",
                    call.facts().group->in_flight.capacity(), ")");
    case wait_reason::member:
      return "it waited for " + describe_member_wait(call);
    case wait_reason::batch:
      return "it waited for its batch to leave";
    case wait_reason::worker:
      return "it waited for a worker";
    default:
      return "it waited for its turn";
  }
}

failure inherited_failure(const std::string& what, const failure_ptr& cause) {
  const failure_ptr first = first_cause(cause);
  return {errc::dependency_failed,
          what + "; the first cause (" + make_error_code(first->code).message() + "): " + first->text,
          first->exception, first};
}

failure inherited_failure(const task& predecessor, const failure_ptr& cause) {
  return inherited_failure("it was to follow " + describe(predecessor) + ", which failed", cause);
}

failure failure_of_abort(task& aborted) {
  const errc reason = aborted.state().reason();
  switch (reason) {
    case errc::device_lost:
      return aborted.runtime().health.cause();
    case errc::out_of_memory: {
      const std::string figures = aborted.runtime().memory_waits.shortage_of(aborted.memory_ticket());
      return {reason, figures.empty() ? "the memory that it needed was waiting for this job in turn"
                                      : figures + ", which wait for this job in turn"};
    }
    case errc::cancelled:
      return {reason, concat(aborted.facts().is_queued() ? "cancel(), " : "",
                             "its stop token or shutdown_for ended it before it began")};
    case errc::shut_down:
      return {reason, "the runtime was destroyed while " + describe_wait(aborted)};
    default:
      return {reason, "the time limit passed while " + describe_wait(aborted)};
  }
}

}  // namespace tasuki::detail
