#include "inspect/wait_analysis.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "sched/describe.hpp"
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

  bool will_fail = false;  // and then it needs no worker
  for (const auto& [wanted, buffer] : call.buffers()) {
    if (buffer->order.is_granted(*wanted)) {
      will_fail = will_fail || call.status_of(*wanted).inherits_failure;
    } else {
      graph_.add_edge(from, of_grant(buffer, *wanted));
    }
  }
  for (const task_ptr& earlier : call.predecessors()) {
    if (earlier->state().has_finished()) {
      will_fail = will_fail || earlier->outcome();
    } else {
      graph_.add_edge(from, of(*earlier));
    }
  }
  // It may have failed and let go of its marks since the first look.
  const bool needs_worker = facts.is_queued() && facts.runs_on() == side::host;
  if (needs_worker && !will_fail && !call.state().is_aborted()) graph_.add_edge(from, of_worker());
}

/// It copies little more of the queue than what stands before `up_to`.
wait_analysis::queue_view& wait_analysis::view_of(const buffer_ptr& buffer, const claim* up_to) {
  queue_view*& view = longest_views_[buffer.get()];
  while (view == nullptr || !(view->is_whole || view->index.contains(up_to))) {
    const std::size_t longer = view == nullptr ? 16 : 8 * view->entries.size();
    const std::size_t most = up_to == nullptr ? SIZE_MAX : longer;
    view = &views_.emplace_back();
    view->buffer = buffer;
    view->entries = buffer->order.inspect(most).queue;
    view->is_whole = view->entries.size() < most;
    for (const resource::entry& each : view->entries) view->index.emplace(each.place, view->index.size());
  }
  return *view;
}

wait_analysis::node wait_analysis::of_grant(const buffer_ptr& buffer, const claim& wanted) {
  queue_view& view = view_of(buffer, &wanted);
  const auto place = view.index.find(&wanted);
  if (place == view.index.end()) return add({});
  const node earlier = of_prefix(view, place->second, !wanted.exclusive);
  return add([this, earlier](node self) { graph_.add_edge(self, earlier); },
             [&view] { return describe(*view.buffer); });
}

/// A claim waits for every earlier one that it conflicts with, not just the last, which may expire. Sharing the
/// prefixes keeps the number of edges linear.
wait_analysis::node wait_analysis::of_prefix(queue_view& view, std::size_t length, bool only_writes) {
  const auto [known, is_new] = view.prefixes.try_emplace({length, only_writes});
  if (!is_new) return known->second;
  return known->second = add([this, &view, length, only_writes](node self) {
           if (length == 0) return;
           const resource::entry& last = view.entries[length - 1];
           graph_.add_edge(self, of_prefix(view, length - 1, only_writes));
           if (!only_writes || last.place->exclusive) graph_.add_edge(self, of_release(last));
         });
}

wait_analysis::node wait_analysis::of_release(const resource::entry& entry) {
  task& owner = owner_of(*entry.place);
  const task::claim_status status = owner.status_of(static_cast<const buffer_claim&>(*entry.place));
  if (!status.leased) return of(owner);
  const node lease = add({}, [&entry] { return describe(entry); });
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
    if (const std::size_t bytes = buffer->dropped.load() ? buffer->data.allocated(which) : 0; bytes != 0) {
      queue_view& view = view_of(buffer);
      const node unused = add({}, [&view] { return "the dropped " + describe(*view.buffer); });
      graph_.add_edge(unused, of_prefix(view, view.entries.size(), false));
      found.parts.emplace_back(unused, bytes);
    }
    if (which != side::host || !buffer->data.staged()) continue;
    const queue_view& view = view_of(buffer);
    for (const resource::entry& user : view.entries) {
      const auto& held = static_cast<const buffer_claim&>(*user.place);
      for (const staging_ptr& each : owner_of(held).staging_of(held)) {
        const auto [place, first_user] = found.staging.try_emplace(key_of(buffer->data, *each));
        if (first_user) {
          place->second = add({}, [&view] { return "the staging of " + describe(*view.buffer); });
          found.parts.emplace_back(place->second, each->pinned.bytes());
        }
        graph_.add_edge(place->second, of_release(user));
      }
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
