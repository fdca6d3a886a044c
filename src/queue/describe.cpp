#include "queue/describe.hpp"

#include <mutex>

#include "base/text.hpp"
#include "queue/engine.hpp"

namespace tasuki::detail {
namespace {

constexpr std::size_t max_listed = 4;

using held_buffers = std::vector<std::pair<const hold*, buffer_ptr>>;

held_buffers buffers_of(task& call) {
  held_buffers found;
  const std::lock_guard lock(call.guard);
  for (const hold& each : call.holds) {
    if (each.buffer) found.emplace_back(&each, each.buffer);
  }
  return found;
}

std::string with_name(const std::string& name) { return name.empty() ? name : ' ' + quote(name); }

std::string describe_holders(tracked_buffer& buffer, const hold& waiting) {
  const resource::snapshot seen = buffer.order.inspect(max_listed);
  std::string text;
  for (const resource::entry& each : seen.queue) {
    if (each.granted) text += (text.empty() ? ", held by " : " and ") + describe(each);
  }
  // Or it would seem that reads hold up a read.
  if (!text.empty() && !waiting.exclusive && !seen.queue.front().place->exclusive && seen.first_waiting)
    text += ", behind " + describe(*seen.first_waiting);
  return text;
}

std::string describe_predecessor(task& call) {
  const std::lock_guard lock(call.guard);
  for (const task_ptr& each : call.after) {
    if (!each->finished.load()) return describe(*each);
  }
  return "an earlier job";
}

}  // namespace

const char* name_of(verb kind) noexcept {
  constexpr std::array names{"launch", "lease", "make_buffer", "submit", "on_host", "lease_then", "batch"};
  return names[static_cast<std::size_t>(kind)];
}

const char* name_of(const task& call) noexcept {
  return call.shown_as != nullptr ? call.shown_as : name_of(call.kind);
}

std::string describe(const tracked_buffer& buffer) {
  const std::string kind = buffer.is_token ? "token " : "buffer ";
  if (!buffer.name.empty()) return kind + quote(buffer.name);
  return kind + '#' + std::to_string(buffer.id) + " (made at " + to_text(buffer.where) + ')';
}

std::string describe(const thread_record& thread) {
  return "thread " + std::to_string(thread.tid) + with_name(thread.name);
}

std::string describe(const task& call) {
  const std::string at = " at " + to_text(call.where);
  if (call.kind == verb::lease || call.kind == verb::make_buffer || call.kind == verb::batch) {
    return name_of(call) + with_name(call.name) + at;
  }
  return "job #" + std::to_string(call.id) + with_name(call.name) + " (" + name_of(call) + at + ')';
}

std::string describe_fully(task& call) {
  std::string text = describe(call);
  const held_buffers buffers = buffers_of(call);
  for (std::size_t i = 0; i != std::min(buffers.size(), max_listed); ++i) {
    text += (i == 0 ? " on " : ", ") + describe(*buffers[i].second);
  }
  if (buffers.size() > max_listed) text += concat(" and ", buffers.size() - max_listed, " more");
  return text;
}

std::string describe_call(verb kind, const call& request) {
  return (request.shown_as != nullptr ? request.shown_as : name_of(kind)) + with_name(request.options.name) +
         " at " + to_text(request.where);
}

std::string describe(const resource::entry& claim) {
  task& owner = static_cast<task&>(*claim.owner);
  const hold& held = static_cast<const hold&>(*claim.place);
  const std::string mode = held.exclusive ? "write" : "read";
  if (owner.kind != verb::lease) return describe(owner) + " to " + mode;
  const std::lock_guard lock(owner.guard);
  const bool detached = held.leases != 0 && held.attached == 0;
  return (detached ? "a detached " : "a ") + mode + ' ' + describe(owner) + (detached ? " from " : " of ") +
         describe(*owner.caller);
}

std::string describe(engine& runtime, mark position) {
  // The copies for a job come just before it, and those for a lease just after the job that wrote the data.
  std::string what;
  runtime.lanes.of(position).for_each_job([&](task& job, std::uint64_t sequence) {
    if (sequence <= position.sequence()) what = describe(job);
    if (sequence < position.sequence()) what = "a copy behind " + what;
    if (what.empty()) what = "a copy ahead of " + describe(job);
    return sequence < position.sequence();
  });
  return concat(what.empty() ? "a copy" : what, " on stream ", position.lane());
}

std::string describe_wait(task& call) {
  engine& runtime = *call.runtime;
  const obstacle_kind last = call.last_obstacle.load();
  if (last == obstacle_kind::room) {
    return concat("it waited for room among the ", runtime.queue_room.capacity(), " pending jobs");
  }
  if (call.awaits_memory.load()) return "it waited for memory: " + runtime.memory_waits.shortage_of(call);
  for (const auto& [held, buffer] : buffers_of(call)) {
    if (buffer->order.is_granted(*held)) continue;
    const std::string holders = describe_holders(*buffer, *held);
    if (!holders.empty()) return "it waited for " + describe(*buffer) + holders;
  }
  switch (last) {
    case obstacle_kind::predecessor:
      return "it waited for " + describe_predecessor(call);
    case obstacle_kind::device:
      return "it waited for " + describe(runtime, call.last_event.load());
    case obstacle_kind::full_lane:
      return "it waited for room behind " + describe(runtime, call.last_event.load());
    case obstacle_kind::no_lane:
      return "it waited for a stream";
    case obstacle_kind::batch:
      return "it waited for its batch to leave";
    case obstacle_kind::worker:
      return "it waited for a worker";
    default:
      return "it waited for its turn";
  }
}

}  // namespace tasuki::detail
