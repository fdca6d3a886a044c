#include "inspect/wait_analysis.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "sched/describe.hpp"
#include "sched/member_pool.hpp"
#include "sync/parallel.hpp"

namespace tasuki::detail {
namespace {

std::string describe(const thread_record& thread, const wait& in) {
  return describe(thread) + (in.what == wait::goal::shutdown ? ", in shutdown" : ", blocked") + at(in.where);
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
      return add_room_wait(from, *in.subject);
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
  if (facts.kind == verb::lease_on) {  // others can wait for its pages, or for its place in flight
    for (const auto& [held, buffer] : call.buffers()) {
      if (const task::claim_status status = call.status_of(*held); status.leased)
        add_lease_wait(from, call, status.attached);
    }
  }
  if (call.state().has_started() || call.state().is_aborted()) return;
  if (!facts.may_wait && !facts.is_queued()) return;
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
  add_page_wait(from, call);
  add_flight_wait(from, call);
  add_member_wait(from, call);
  if (facts.is_queued() && facts.runs_on() == side::host) graph_.add_edge(from, of_worker());
}

void wait_analysis::add_lease_wait(node from, task& owner, bool is_attached) {
  if (asked_ == question::destruction) graph_.block(from);
  if (is_attached) graph_.add_edge(from, of(owner.caller()));
}

/// The first in line picks again whenever pages come free, so any leases will do that give back as much.
void wait_analysis::add_page_wait(node from, task& call) {
  pager& pages = call.runtime().pages;
  if (!pages.has_loans()) return;
  may_change_ = true;
  const auto [known, is_new] = page_lines_.try_emplace(&call.runtime());
  page_view& seen = known->second;
  if (is_new) {
    const pager::loan_survey now = pages.survey_loans();
    seen = {static_cast<task*>(now.first.get()), add({}, [] { return "room for evictable pages"; })};
    std::size_t spare = 0;
    for (const pager::lent_extent& each : now.lent) {
      const node unheld = add({});
      for (const waiter_ptr& lease : each.leases) graph_.add_edge(unheld, of(static_cast<task&>(*lease)));
      graph_.add_edge(seen.room, unheld, each.bytes);
      spare += each.is_awaited ? 0 : each.bytes;
    }
    graph_.tolerate(seen.room, spare);
  }
  // After the survey, so that it is behind the first of that.
  if (seen.first && pages.is_in_line(call))
    graph_.add_edge(from, seen.first == &call ? seen.room : of(*seen.first));
}

void wait_analysis::add_flight_wait(node from, task& call) {
  tenant* const group = call.facts().group.get();
  if (group == nullptr || !group->limits_flight() || call.facts().runs_on() == side::host) return;
  may_change_ = true;
  const auto [known, is_new] = flights_.try_emplace(group);
  flight_view& seen = known->second;
  if (is_new) {
    const auto expand = [this, &seen, group](node self) {
      if (seen.stalled.size() < group->in_flight.capacity()) return;
      for (const waiter_ptr& each : seen.stalled) graph_.add_edge(self, of(static_cast<task&>(*each)));
      graph_.tolerate(self, seen.stalled.size() - 1);
    };
    seen = {group->stalled(), add(expand, [group] {
              return "a place in flight in " + describe(*group) + ", and every job that has one is stuck";
            })};
  }
  // After the look at the holders, as for a member.
  const bool has_one =
      call.state().has_started() || std::ranges::count(seen.stalled, &call, &waiter_ptr::get) != 0;
  if (!has_one && !call.state().is_aborted()) graph_.add_edge(from, seen.any_place);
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

/// At first it copies little more of the queue than what stands in the way.
const claim_tree& wait_analysis::view_of(tracked_buffer& buffer, byte_range range, std::uint64_t before) {
  const queue_view*& view = widest_views_[buffer.id];
  if (view == nullptr || view->covers.before < before || !view->covers.range.contains(range)) {
    const std::uint64_t reach = view == nullptr ? 16 : 8 * view->reach;
    claim_queue::filter wider{.range = range, .before = before + reach};
    if (view != nullptr) {
      wider.range = view->covers.range.contains(range) ? view->covers.range : all_bytes;
      wider.before = std::max(wider.before, view->covers.before);
    }
    view = &views_.emplace_back(queue_view{wider, reach, claim_tree(buffer.order.list(wider))});
  }
  return view->claims;
}

/// A claim waits for every earlier one that it conflicts with, not just its blocker, which may expire.
wait_analysis::node wait_analysis::of_grant(const buffer_ptr& buffer, const claim& wanted,
                                            std::uint64_t place) {
  const auto expand = [this, buffer, &wanted, place](node self) {
    const claim_tree& claims = view_of(*buffer, wanted.extent(), place);
    const auto place_of = [](const claim_tree::use& each) { return each.user->held->place; };
    for_each_use(wanted, [&](byte_range range, bool writes) {
      for (const claim_tree::use_list* uses : claims.lists_on(range)) {
        const auto earlier = std::ranges::lower_bound(*uses, place, {}, place_of) - uses->begin();
        if (earlier != 0) graph_.add_edge(self, of_prefix(*uses, static_cast<std::size_t>(earlier), !writes));
      }
    });
  };
  return add(expand, [buffer, &wanted] { return describe(*buffer) + describe_part(wanted); });
}

wait_analysis::node wait_analysis::of_prefix(const claim_tree::use_list& uses, std::size_t length,
                                             bool only_writes) {
  const auto [known, is_new] = prefixes_.try_emplace({&uses, length, only_writes});
  if (!is_new) return known->second;
  return known->second = add([this, &uses, length, only_writes](node self) {
           if (length != 1) graph_.add_edge(self, of_prefix(uses, length - 1, only_writes));
           if (!only_writes || uses[length - 1].writes)
             graph_.add_edge(self, of_release(*uses[length - 1].user));
         });
}

wait_analysis::node wait_analysis::of_release(const resource::entry& entry) {
  task& owner = owner_of(*entry.held);
  const task::claim_status status = owner.status_of(static_cast<const buffer_claim&>(*entry.held));
  const task_ptr borrower = owner.borrower();
  may_change_ = may_change_ || borrower;  // it comes to wait for that, which is no older
  if (!status.leased) return of(owner);
  const node lease = add({}, [entry] { return describe(entry); });
  if (borrower) {
    graph_.add_edge(lease, of(*borrower));
    graph_.add_edge(lease, of_worker());  // to destroy its callable
    return lease;
  }
  add_lease_wait(lease, owner, status.attached);
  return lease;
}

/// The caller needs room in its group. It also needs room in the runtime, unless all its group's jobs can end.
void wait_analysis::add_room_wait(node from, task& call) {
  may_change_ = true;
  scheduler& runtime = call.runtime();
  if (const tenant* const group = call.facts().group.get()) {
    graph_.add_edge(from, of_fewer_jobs(runtime, group->id, group->pending.capacity(), [group] {
                      return concat("room in ", describe(*group), ", where every job is stuck (its limit is ",
                                    group->pending.capacity(), ")");
                    }));
  }
  const std::size_t limit = runtime.room.capacity();
  const node either = add(
      {}, [limit] { return concat("room in the queue, where every job is stuck (its limit is ", limit, ")"); });
  graph_.add_edge(either, of_fewer_jobs(runtime, std::nullopt, limit));
  graph_.add_edge(either, of_fewer_jobs(runtime, call.group(), 1));
  graph_.tolerate(either, 1);
  graph_.add_edge(from, either);
}

/// For there being fewer than `limit` queued jobs of that group, or in all.
wait_analysis::node wait_analysis::of_fewer_jobs(scheduler& runtime, std::optional<group_id> among,
                                                 std::size_t limit, std::function<std::string()> label) {
  const auto [known, is_new] = fewer_jobs_.try_emplace({&runtime, among, limit});
  if (!is_new) return known->second;
  const auto expand = [this, &runtime, among, limit](node self) {
    // A place that is taken but not listed belongs to a caller, which is running or waits like this one.
    std::vector<task_ptr> jobs = runtime.queued_jobs.all();
    const auto keeps_room = [](const task_ptr& job) { return job->state().has(task::flag::keeps_room); };
    std::erase_if(jobs, [&](const task_ptr& job) {
      return (among && job->group() != *among) || (job->position() && !keeps_room(job));
    });
    if (jobs.size() < limit) return;
    for (const task_ptr& job : jobs) graph_.add_edge(self, keeps_room(job) ? of_worker() : of(*job));
    graph_.tolerate(self, limit - 1);
  };
  return known->second = add(expand, std::move(label));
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
