#include "inspect/wait_analysis.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "sched/describe.hpp"
#include "sched/member_pool.hpp"
#include "sync/parallel.hpp"

namespace tasuki::detail {
namespace {

std::string describe(const thread_record& thread, const wait& in) {
  return describe(thread) + (in.what == wait::goal::shutdown ? ", in shutdown at " : ", blocked at ") +
         to_text(in.where);
}

}  // namespace

wait_analysis::wait_analysis(question asked, const blocked_threads& blocked, const thread_record* asker)
    : asked_(asked), blocked_(blocked), asker_(asker) {}

wait_analysis::node wait_analysis::add(std::function<void(node)> expand, std::function<std::string()> label) {
  const node added = graph_.add();
  if (expand) unexpanded_.emplace_back(added, std::move(expand));
  if (label) labels_.emplace(added, std::move(label));
  return added;
}

bool wait_analysis::solve(function_ref<bool> is_moot) {
  while (!unexpanded_.empty()) {
    if (is_moot && is_moot()) return false;
    const auto [next, expand] = std::move(unexpanded_.back());
    unexpanded_.pop_back();
    expand(next);
  }
  graph_.solve();
  return true;
}

std::vector<std::string> wait_analysis::cycle_through(node start) const {
  std::vector<std::string> steps;
  for (const node each : graph_.cycle_through(start)) {
    if (const auto label = labels_.find(each); label != labels_.end()) steps.push_back(label->second());
  }
  return steps;
}

wait_analysis::node wait_analysis::of(const thread_record& thread) {
  // A thread that is not listed may have ended, so only its address is used until it is found.
  const auto found = std::ranges::find(blocked_, &thread, &blocked_threads::value_type::first);
  if (found == blocked_.end() || asked_ == question::destruction) return add({});
  if (const auto known = known_.find(&thread); known != known_.end()) return known->second;
  const wait& in = *found->second;
  return known_[&thread] = add([this, &thread, &in](node self) { expand_wait(self, thread, in); },
                               [&thread, &in] { return describe(thread, in); });
}

void wait_analysis::expand_wait(node from, const thread_record& thread, const wait& in) {
  if (in.ready() || (in.deadline != never && &thread != asker_)) return;
  switch (in.what) {
    case wait::goal::turn:
    case wait::goal::job_end:
      return graph_.add_edge(from, of(*in.subject));
    case wait::goal::room:
      return graph_.add_edge(from, of_room(in.runtime));
    case wait::goal::shutdown:
      return expand_shutdown(from, in.runtime);
    case wait::goal::handling:
      return;
  }
}

void wait_analysis::expand_shutdown(node from, scheduler& runtime) {
  may_change_ = true;
  for (const task_ptr& job : runtime.queued_jobs.all()) graph_.add_edge(from, of(*job));
  for (const task_ptr& call : blocked_calls(runtime)) graph_.add_edge(from, of(*call));
  for (const auto& [thread, in] : blocked_) {
    if (thread->is_worker && thread->serving == &runtime.host_work) graph_.add_edge(from, of(*thread));
  }
  if (runtime.host_work.callbacks_waiting() != 0) graph_.add_edge(from, of_worker());
}

wait_analysis::node wait_analysis::of(task& call) {
  if (const auto known = known_.find(&call); known != known_.end()) return known->second;
  kept_.emplace_back(&call);
  return known_[&call] =
             add([this, &call](node self) { expand_task(self, call); }, [&call] { return describe(call); });
}

void wait_analysis::expand_task(node from, task& call) {
  const call_facts& facts = call.facts();
  if (const thread_record* const runner = call.runner()) return graph_.add_edge(from, of(*runner));
  if (call.state().has_started() || call.state().is_aborted()) return;
  const bool is_askers = !facts.is_queued() && &call.caller() == asker_;
  if (facts.deadline != never && !is_askers && asked_ != question::destruction) return;
  if (call.memory_ticket().is_waiting()) {
    may_change_ = true;
    if (!facts.is_queued() || asked_ != question::thread_wait) graph_.add_edge(from, of_memory(call));
    return;
  }

  bool will_fail = false;  // and then it needs no member and no worker
  for (const auto& [wanted, buffer] : call.buffers()) {
    const resource::standing now = buffer->order.standing_of(*wanted);
    will_fail = will_fail || now.inherits_failure;
    if (now.blocker) graph_.add_edge(from, of_grant(buffer, *wanted, now.place));
  }
  for (const task_ptr& earlier : call.predecessors()) {
    if (earlier->state().has_finished()) {
      will_fail = will_fail || earlier->outcome();
    } else {
      graph_.add_edge(from, of(*earlier));
    }
  }
  // It may have failed and let go of its marks since the first look.
  if (will_fail || call.state().is_aborted()) return;
  add_member_wait(from, call);
  if (facts.is_queued() && facts.runs_on() == side::host) graph_.add_edge(from, of_worker());
}

void wait_analysis::add_member_wait(node from, task& call) {
  const std::shared_ptr<member_pool> members = call.shared_pool();
  if (!members) return;
  may_change_ = true;
  const auto [known, is_new] = pools_.try_emplace(members.get());
  pool_view& seen = known->second;
  if (is_new) {
    const auto expand = [this, &seen](node self) {
      if (seen.holders.size() < seen.members->size()) return;
      for (const task_ptr& each : seen.holders) graph_.add_edge(self, of(*each));
      graph_.tolerate(self, seen.holders.size() - 1);
    };
    seen = {members, members->holders(), add(expand, [&seen] {
              return "a member of " + describe(*seen.members) + ", and every one is stuck";
            })};
  }
  // After the look at the holders, so that it is not taken to wait for itself.
  if (call.member() == task::no_member) graph_.add_edge(from, seen.any_member);
}

/// It copies little more of the queue than what stands before that place.
wait_analysis::queue_view& wait_analysis::view_of(tracked_buffer& buffer, std::uint64_t before,
                                                  bool only_whole) {
  queue_view*& view = longest_views_[{buffer.id, only_whole}];
  if (view == nullptr || view->before < before) {
    const std::uint64_t reach = view == nullptr ? 16 : 8 * view->reach;
    view = &views_.emplace_back();
    view->before = before + reach;
    view->reach = reach;
    view->entries = buffer.order.list({.before = view->before, .only_whole = only_whole});
  }
  return *view;
}

/// A claim waits for every earlier one that it conflicts with, not just its blocker, which may expire.
wait_analysis::node wait_analysis::of_grant(const buffer_ptr& buffer, const claim& wanted,
                                            std::uint64_t place) {
  const auto expand = [this, buffer, &wanted, place](node self) {
    queue_view& view = view_of(*buffer, place, !wanted.whole);
    const auto place_of = [](const resource::entry& each) { return each.held->place; };
    const auto earlier = std::ranges::lower_bound(view.entries, place, {}, place_of) - view.entries.begin();
    graph_.add_edge(self, of_prefix(view, static_cast<std::size_t>(earlier), !wanted.exclusive));
    if (wanted.whole) return;
    for (const buffer_access& each : wanted.accesses)
      graph_.add_edge(self, of_parts(buffer, each.range, each.writes(), place));
  };
  return add(expand, [buffer] { return describe(*buffer); });
}

/// Sharing the prefixes keeps the number of edges linear.
wait_analysis::node wait_analysis::of_prefix(queue_view& view, std::size_t length, bool only_writes) {
  const auto [known, is_new] = view.prefixes.try_emplace({length, only_writes});
  if (!is_new) return known->second;
  return known->second = add([this, &view, length, only_writes](node self) {
           if (length == 0) return;
           const resource::entry& last = view.entries[length - 1];
           graph_.add_edge(self, of_prefix(view, length - 1, only_writes));
           if (conflicts(*last.held, all_bytes, !only_writes)) graph_.add_edge(self, of_release(last));
         });
}

/// The claims before that place that are not whole, and conflict with such an access. Accesses to the same
/// range share these nodes.
wait_analysis::node wait_analysis::of_parts(const buffer_ptr& buffer, byte_range range, bool writes,
                                            std::uint64_t before) {
  const std::optional<resource::entry> newest = buffer->order.newest_part(range, writes, before);
  if (!newest) return add({});
  const auto [known, is_new] =
      parts_.try_emplace({buffer->id, range.begin, range.end, writes, newest->held->place});
  if (!is_new) return known->second;
  return known->second = add([=, this](node self) { expand_parts(self, buffer, range, writes, *newest); });
}

void wait_analysis::expand_parts(node from, const buffer_ptr& buffer, byte_range range, bool writes,
                                 const resource::entry& newest) {
  const claim& held = *newest.held;
  task& owner = owner_of(held);
  graph_.add_edge(from, of_release(newest));
  const bool stays = owner.facts().deadline == never && !owner.state().is_aborted();
  if (!stays || !held.exclusive || held.accesses.size() != 1)
    return graph_.add_edge(from, of_parts(buffer, range, writes, held.place));

  // A write that will not expire waits for everything before it on its bytes. Leaving those to it keeps a
  // backlog of ranges that all differ from needing an edge for each pair.
  for (const byte_range rest : {byte_range{range.begin, std::max(range.begin, held.range.begin)},
                                byte_range{std::min(range.end, held.range.end), range.end}})
    graph_.add_edge(from, of_parts(buffer, rest, writes, held.place));
  // Its own node would have no edges if it were cancelled in a moment.
  const node through = add({}, [newest] { return describe(owner_of(*newest.held)); });
  graph_.add_edge(from, through);
  graph_.add_edge(through, of_parts(buffer, held.range, true, held.place));
}

wait_analysis::node wait_analysis::of_release(const resource::entry& entry) {
  task& owner = owner_of(*entry.held);
  const task::claim_status status = owner.status_of(static_cast<const buffer_claim&>(*entry.held));
  if (!status.leased) return of(owner);
  const node lease = add({}, [entry] { return describe(entry); });
  if (asked_ == question::destruction) graph_.block(lease);
  if (status.attached) graph_.add_edge(lease, of(owner.caller()));
  return lease;
}

wait_analysis::node wait_analysis::of_room(scheduler& runtime) {
  may_change_ = true;
  queue_limit& queue = runtime.room;
  if (const auto known = known_.find(&queue); known != known_.end()) return known->second;
  const auto expand = [this, &queue, &runtime](node self) {
    // A place that is taken but not listed belongs to a caller that is running.
    const std::vector<task_ptr> jobs = runtime.queued_jobs.all();
    const auto keeps_room = [](const task_ptr& job) { return job->state().has(task::flag::keeps_room); };
    const auto on_device = [&](const task_ptr& job) { return job->position() && !keeps_room(job); };
    if (jobs.size() < queue.capacity() || std::ranges::any_of(jobs, on_device)) return;
    for (const task_ptr& job : jobs) graph_.add_edge(self, keeps_room(job) ? of_worker() : of(*job));
    graph_.tolerate(self, jobs.size() - 1);
  };
  return known_[&queue] = add(expand, [&queue] {
           return concat("room in the queue, where every job is stuck (its limit is ", queue.capacity(), ")");
         });
}

wait_analysis::node wait_analysis::of_worker() {
  if (worker_) return *worker_;
  const auto expand = [this](node self) {
    std::vector<const thread_record*> asleep;
    for (const auto& [thread, in] : blocked_) {
      if (thread->is_worker) asleep.push_back(thread);
    }
    if (asleep.empty() || asleep.size() < parallel::workers()) return;
    for (const thread_record* each : asleep) graph_.add_edge(self, of(*each));
    graph_.tolerate(self, asleep.size() - 1);
  };
  return worker_.emplace(add(
      expand, [] { return concat("a worker, and every one is stuck (there are ", parallel::workers(), ")"); }));
}

const wait_analysis::returning_memory& wait_analysis::returning(scheduler& runtime, side which) {
  const auto [known, is_new] = returning_.try_emplace({&runtime, which});
  returning_memory& found = known->second;
  if (!is_new) return found;

  const auto may_give_back = [which](const tracked_buffer& each) {
    return (each.dropped.load() && each.data.allocated(which) != 0) ||
           (which == side::host && each.data.staged());
  };
  for (const buffer_ptr& buffer : runtime.buffers.those(may_give_back)) {
    const std::vector<resource::entry> users = buffer->order.list();
    if (const std::size_t bytes = buffer->dropped.load() ? buffer->data.allocated(which) : 0; bytes != 0) {
      const node unused = add({}, [buffer] { return "the dropped " + describe(*buffer); });
      for (const resource::entry& user : users) graph_.add_edge(unused, of_release(user));
      found.parts.emplace_back(unused, bytes);
    }
    if (which != side::host || !buffer->data.staged()) continue;
    for (const resource::entry& user : users) {
      const auto& held = static_cast<const buffer_claim&>(*user.held);
      const staging_ptr area = owner_of(held).staging_of(held);
      if (!area) continue;
      const auto [place, first_user] = found.staging.try_emplace(key_of(buffer->data, *area));
      if (first_user) {
        place->second = add({}, [buffer] { return "the staging of " + describe(*buffer); });
        found.parts.emplace_back(place->second, area->pinned.bytes());
      }
      graph_.add_edge(place->second, of_release(user));
    }
  }
  return found;
}

wait_analysis::node wait_analysis::of_memory(task& needy) {
  scheduler& runtime = needy.runtime();
  auto need = runtime.memory_waits.need_of(needy.memory_ticket());
  if (!need) return add({});
  const returning_memory& sources = returning(runtime, need->which);
  // Asked again, since a buffer that was dropped in between must not count as both kept and stuck.
  need = runtime.memory_waits.need_of(needy.memory_ticket());
  if (!need || need->forecast.verdict != heap::outlook::later) return add({});

  // Its need includes the staging that it would share, so whether that comes back changes nothing.
  std::set<node> shared;
  for (const staging_key& each : need->staging) {
    if (const auto open = sources.staging.find(each); open != sources.staging.end())
      shared.insert(open->second);
  }
  const std::size_t slack = need->forecast.slack;
  const auto [known, is_new] = memory_.try_emplace({&sources, slack, shared});
  if (!is_new) return known->second;
  known->second = add(
      {}, [&needy] { return "memory: " + needy.runtime().memory_waits.shortage_of(needy.memory_ticket()); });
  for (const auto& [source, bytes] : sources.parts) {
    if (!shared.contains(source)) graph_.add_edge(known->second, source, bytes);
  }
  graph_.tolerate(known->second, slack);
  return known->second;
}

}  // namespace tasuki::detail
