#include "race/analysis.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

namespace tasuki::race {
namespace {

constexpr std::size_t host = timelines::host;

bool are_ordered(const operation& one, const operation& other) {
  return one.after.includes(other.at) || other.after.includes(one.at);
}

/// Whether `reader` may have waited for a flag that `writer` set.
bool signals(const operation& writer, const operation& reader) {
  const byte_set& flags = reader.touched.flag_reads;
  if (flags.empty() || writer.begun > reader.described) return false;
  if (flags.meets(writer.touched.flag_writes)) return true;
  // A plain write is a signal if the reader was there first, or if one of the two is good for nothing else.
  const bool is_word = writer.by->kind != work_kind::kernel && writer.touched.writes.size() <= 8;
  return (reader.begun < writer.begun || is_word || reader.by->kind == work_kind::value_wait) &&
         flags.meets(writer.touched.writes);
}

/// What `writer` writes and `other` touches, unless both do so atomically. The host may be atomic anywhere.
byte_set spoiled_by(const operation& writer, const operation& other) {
  const footprint& own = writer.touched;
  const footprint& its = other.touched;
  byte_set all = (own.writes & its.reads) | (own.writes & its.writes);
  if (writer.by->kind != work_kind::host_access || !its.system_scope)
    all = all | (own.writes & its.flag_reads) | (own.writes & its.flag_writes);
  if (other.by->kind != work_kind::host_access || !own.system_scope)
    all = all | (own.flag_writes & its.reads) | (own.flag_writes & its.writes);
  return all;
}

finding_kind kind_of(const origin& first, const origin& second) {
  const auto either = [&](work_kind kind) { return first.kind == kind || second.kind == kind; };
  if (either(work_kind::allocation) || either(work_kind::free)) return finding_kind::lifetime;
  return either(work_kind::host_access) ? finding_kind::host : finding_kind::streams;
}

bool writes_any(const footprint& touched, const byte_set& bytes) {
  return bytes.meets(touched.writes) || bytes.meets(touched.flag_writes);
}

finding about(finding_kind kind, const allocation& in, const byte_set& bytes) {
  return {.kind = kind, .memory = in, .extent = bytes.extent(), .bytes = bytes.size()};
}

std::size_t weight_of(const operation& work) {
  const footprint& touched = work.touched;
  const std::size_t runs = touched.reads.runs().size() + touched.writes.runs().size() +
                           touched.flag_reads.runs().size() + touched.flag_writes.runs().size();
  constexpr std::size_t with_its_origin = 1024;
  return with_its_origin + (runs * sizeof(byte_set::run)) + (work.after.timelines() * sizeof(std::uint64_t));
}

}  // namespace

// Work.

operation_ptr analysis::begin(handle stream, origin_ptr by, std::shared_ptr<const body> in) {
  const moment at = order_.step(stream);
  auto work = std::make_shared<operation>(operation{.by = std::move(by),
                                                    .at = at,
                                                    .after = order_.clock_of(at.timeline),
                                                    .begun = order_.step().count,
                                                    .in = std::move(in)});
  if (kept_.size() <= at.timeline) kept_.resize(at.timeline + 1);
  kept_[at.timeline].push_back(work);
  pending_.emplace(work->begun, work);
  return work;
}

void analysis::call_has_waited(const operation& work, blocking how) {
  if (how == blocking::none) return;
  order_.host_waits(how == blocking::all ? work.after : work.after.before(work.at));
  settle();
}

bool analysis::follows_host_function(const operation& work) const {
  return std::ranges::any_of(pending_ | std::views::values, [&](const operation_ptr& each) {
    return each->by->kind == work_kind::host_function && work.after.includes(each->at);
  });
}

std::vector<operation_ptr> analysis::unordered_with(const operation& work) const {
  std::vector<operation_ptr> all;
  for (const auto& of_stream : kept_) {
    for (const operation_ptr& each : of_stream | std::views::reverse) {
      if (work.after.includes(each->at)) break;
      if (each->described != 0 && !each->after.includes(work.at)) all.push_back(each);
    }
  }
  return all;
}

void analysis::describe(const operation_ptr& work, footprint touched) {
  work->touched = std::move(touched);
  work->described = order_.step().count;
  pending_.erase(work->begun);
  work->weight = weight_of(*work);
  weight_ += work->weight;

  const std::vector<operation_ptr> others = unordered_with(*work);
  follow_flags(*work, others);
  for (const operation_ptr& each : others) compare(each, work);
  check_freed(*work);
  check_body(*work, false);
  if (work->is_stray) check_body(*work, true);
  guard(*work);
  settle();
}

// Flags.

void analysis::link(moment later, vector_clock earlier) {
  order_.link(later, earlier);
  const auto mend = [&](const operation_ptr& each) {
    if (each->after.includes(later)) each->after.join(earlier);
  };
  for (const auto& of_stream : kept_) std::ranges::for_each(of_stream, mend);
  for (const suspect& each : suspects_) {
    mend(each.first);
    mend(each.second);
  }
}

bool analysis::is_on_host(const byte_set& bytes) const {
  bool found = false;
  memory_.for_each(bytes, [&](const allocation& each) { found = found || each.is_on_host(); });
  return found;
}

/// Whether anybody did wait for a flag cannot be seen, so all who could have are taken to.
void analysis::follow_flags(const operation& work, const std::vector<operation_ptr>& others) {
  bool assumed = false;
  for (const operation_ptr& each : others) {
    const bool follows = signals(*each, work) && !work.after.includes(each->at);
    const bool leads = signals(work, *each) && !each->after.includes(work.at);
    if (follows) link(work.at, each->after);
    if (leads) link(each->at, work.after);
    assumed = assumed || ((follows || leads) && work.by->kind == work_kind::kernel);
  }

  const footprint& touched = work.touched;
  if (touched.system_scope && is_on_host(touched.flag_reads)) {
    link(work.at, order_.clock_of(host));
    assumed = true;
  }
  if ((touched.system_scope && is_on_host(touched.flag_writes)) ||
      (touched.fences_for_host && is_on_host(touched.writes))) {
    link({host, work.begun}, work.after);
    assumed = true;
  }
  if (assumed) out_.skipped(gap::flags);
}

void analysis::host_function_starts(const operation& work) {
  order_.host_waits(work.after);
  settle();
}

void analysis::host_function_ends(const operation_ptr& work) {
  link(work->at, order_.clock_of(host));
  describe(work, {});
}

// Conflicts.

bool analysis::compare(const operation_ptr& one, const operation_ptr& other) {
  if (are_ordered(*one, *other)) return false;
  const auto& [first, second] = one->begun < other->begun ? std::tie(one, other) : std::tie(other, one);
  const byte_set contested = spoiled_by(*first, *second) | spoiled_by(*second, *first);
  std::optional<finding> report;
  memory_.for_each(contested, [&](const memory_map::entry& in) {
    // Work from before the allocation used an earlier one, whose free has been checked.
    if (report || in.born > first->begun) return;
    const byte_set bytes = contested & byte_set(in.bytes);
    if (bytes.empty()) return;
    report = about(kind_of(*first->by, *second->by), in, bytes);
    report->first = {first->by, writes_any(first->touched, bytes)};
    report->second = {second->by, writes_any(second->touched, bytes)};
  });
  if (!report) return false;
  if (suspects_.size() == max_suspects && !pending_.empty()) {
    out_.skipped(gap::forgotten);
  } else {
    suspects_.push_back({first, second, now(), std::move(*report)});
  }
  return true;
}

/// `compare` finds the uses that nothing orders with a free. This finds those that come after it.
void analysis::check_freed(const operation& work) {
  const footprint& touched = work.touched;
  for (const byte_set* used : {&touched.writes, &touched.flag_writes, &touched.reads, &touched.flag_reads}) {
    memory_.for_each(*used, [&](const memory_map::entry& in) {
      if (!in.freed_by || in.died >= work.begun || !work.after.includes(in.freed_at)) return;
      const byte_set bytes = *used & byte_set(in.bytes);
      if (bytes.empty()) return;
      finding report = about(finding_kind::lifetime, in, bytes);
      report.first = {in.freed_by, true};
      report.second = {work.by, writes_any(touched, bytes)};
      out_.found(std::move(report));
    });
  }
}

// The host's accesses.

void analysis::guard(operation& work) {
  if (order_.clock_of(host).includes(work.at)) return;
  const auto add = [&](const byte_set& used, bool writes) {
    memory_.for_each(used, [&](const memory_map::entry& in) {
      if (!in.is_on_host() || in.born > work.begun) return;
      constexpr std::size_t near = 4096;
      const std::size_t first = work.guards.size();
      const byte_set inside = used & byte_set(in.bytes);
      for (const byte_set::run& each : inside.runs()) {
        const byte_range bytes{std::max(each.lines.begin, in.bytes.begin),
                               std::min(each.lines.end, in.bytes.end)};
        if (work.guards.size() != first &&
            (bytes.begin < work.guards.back().first.end + near || work.guards.size() >= max_guards_per_work)) {
          work.guards.back().first.end = bytes.end;
        } else {
          work.guards.emplace_back(bytes, writes);
        }
      }
    });
  };
  add(work.touched.reads, false);
  add(work.touched.writes, true);
  if (!work.touched.system_scope) add(work.touched.flag_writes, true);
  for (const auto& [bytes, writes] : work.guards) out_.guard(bytes, writes);
}

void analysis::unguard(operation& work) {
  for (const auto& [bytes, writes] : std::exchange(work.guards, {})) out_.unguard(bytes, writes);
}

operation_ptr analysis::access_by_host(footprint touched, const origin_ptr& by) {
  const moment at = order_.step();
  return std::make_shared<operation>(operation{.by = by,
                                               .at = at,
                                               .after = order_.clock_of(host),
                                               .begun = at.count,
                                               .described = at.count,
                                               .touched = std::move(touched)});
}

void analysis::host_touches(byte_range bytes, bool writes, const origin_ptr& by, std::uint64_t began) {
  footprint touched;
  (writes ? touched.writes : touched.reads) = byte_set(bytes);
  const operation_ptr access = access_by_host(std::move(touched), by);
  for (const operation_ptr& each : unordered_with(*access)) {
    // Once is enough, and the thread's next million accesses need not trap.
    if (!each->guards.empty() && each->begun <= began && compare(each, access)) unguard(*each);
  }
  settle();
}

// Memory.

void analysis::allocate(const allocation& made) {
  // A variable is heard of only after the launch that loads it.
  memory_.add(made, made.kind == memory_kind::variable ? 0 : now());
}

void analysis::release(byte_range bytes, const origin_ptr& by) {
  const operation_ptr access = access_by_host({.writes = byte_set(bytes)}, by);
  for (const operation_ptr& each : unordered_with(*access)) {
    compare(each, access);
    if (std::ranges::any_of(each->guards, [&](const auto& guarded) { return guarded.first.overlaps(bytes); }))
      unguard(*each);
  }
  settle();
  memory_.remove(bytes);
}

void analysis::allocate_on(handle stream, const allocation& made) {
  const operation_ptr work = begin(stream, made.made_by);
  memory_.add(made, work->begun);
  describe(work, {.writes = byte_set(made.bytes)});
}

void analysis::free_on(handle stream, std::size_t address, const origin_ptr& by) {
  const memory_map::entry* const freed = memory_.find(address);
  if (freed == nullptr) return;
  const byte_range bytes = freed->bytes;
  const operation_ptr work = begin(stream, by);
  describe(work, {.writes = byte_set(bytes)});
  memory_.note_freed(bytes.begin, by, work->at, work->begun);
}

// Bodies.

void analysis::add_buffer(handle runtime, handle buffer, byte_range bytes, std::string description) {
  buffers_.add(runtime, buffer, bytes, std::move(description), order_.step().count);
}

void analysis::check_body(const operation& work, bool stray) {
  if (!work.in) return;
  for (finding& each : buffers_.check(*work.in, work.touched, work.begun, stray)) {
    each.first.by = work.by;
    if (const allocation* const in = memory_.find(each.extent.begin)) each.memory = *in;
    out_.found(std::move(each));
  }
}

void analysis::end_body(const std::vector<operation_ptr>& work, handle stream) {
  const vector_clock end = order_.ahead_of(stream);
  for (const operation_ptr& each : work) {
    each->is_stray = !end.includes(each->at);
    if (each->is_stray && each->described != 0) check_body(*each, true);
  }
}

// Settling.

void analysis::forget_oldest(std::deque<operation_ptr>& of_stream) {
  operation& oldest = *of_stream.front();
  if (oldest.waited_for == 0) out_.skipped(gap::forgotten);
  unguard(oldest);
  weight_ -= oldest.weight;
  of_stream.pop_front();
}

operation_ptr analysis::may_clear(const suspect& open, bool by_signals) const {
  for (const operation_ptr& each : pending_ | std::views::values) {
    const bool only_waits =
        each->by->kind == work_kind::host_function || each->by->kind == work_kind::value_wait;
    if (open.first->after.includes(each->at) || open.second->after.includes(each->at) ||
        (by_signals && !only_waits && each->begun <= open.arose))
      return each;
  }
  return nullptr;
}

void analysis::judge_suspects(bool may_signals_come) {
  for (suspect& each : std::exchange(suspects_, {})) {
    if (are_ordered(*each.first, *each.second)) continue;
    if (!each.awaits || each.awaits->described != 0 || !may_signals_come)
      each.awaits = may_clear(each, may_signals_come);
    each.awaits ? suspects_.push_back(std::move(each)) : out_.found(std::move(each.report));
  }
}

void analysis::settle() {
  judge_suspects(true);

  const std::uint64_t oldest_pending = pending_.empty() ? UINT64_MAX : pending_.begin()->first;
  const auto can_forget = [](const std::deque<operation_ptr>& of_stream) {
    return !of_stream.empty() && of_stream.front()->described != 0;
  };
  for (auto& of_stream : kept_) {
    auto at = std::ranges::partition_point(of_stream, [](const auto& each) { return each->waited_for != 0; });
    for (; at != of_stream.end() && order_.clock_of(host).includes((*at)->at); ++at) {
      (*at)->waited_for = now();
      unguard(**at);
    }
    // What has been waited for can still conflict with pending work that began before that.
    const auto is_over = [&](const operation& work) {
      return work.waited_for != 0 && work.waited_for < oldest_pending;
    };
    while (can_forget(of_stream) && (is_over(*of_stream.front()) || of_stream.size() > max_work_per_stream))
      forget_oldest(of_stream);
  }
  while (weight_ > max_bytes) {
    auto candidates = kept_ | std::views::filter(can_forget);
    if (candidates.empty()) return;
    forget_oldest(
        *std::ranges::min_element(candidates, {}, [](const auto& each) { return each.front()->begun; }));
  }
}

void analysis::finish() {
  judge_suspects(false);
  for (std::size_t i = 0; i != pending_.size(); ++i) out_.skipped(gap::unfinished);
}

}  // namespace tasuki::race
