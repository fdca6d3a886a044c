#include "queue/wait_analysis.hpp"

#include <algorithm>
#include <mutex>

#include "base/parallel.hpp"
#include "base/text.hpp"
#include "queue/describe.hpp"
#include "queue/engine.hpp"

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

void wait_analysis::solve() {
  while (!unexpanded_.empty()) {
    const auto [next, expand] = std::move(unexpanded_.back());
    unexpanded_.pop_back();
    expand(next);
  }
  graph_.solve();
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
  const auto found = blocked_.find(&thread);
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
  }
}

void wait_analysis::expand_shutdown(node from, engine& runtime) {
  may_change_ = true;
  for (const task_ptr& job : runtime.queue_room.jobs.all()) graph_.add_edge(from, of(*job));
  for (const task_ptr& call : blocked_calls(runtime)) graph_.add_edge(from, of(*call));
  for (const auto& [thread, in] : blocked_) {
    if (thread->is_worker && thread->serving == &runtime) graph_.add_edge(from, of(*thread));
  }
  if (runtime.callbacks_waiting.load() != 0) graph_.add_edge(from, of_worker());
}

wait_analysis::node wait_analysis::of(task& call) {
  if (const auto known = known_.find(&call); known != known_.end()) return known->second;
  kept_.emplace_back(&call);
  return known_[&call] =
             add([this, &call](node self) { expand_task(self, call); }, [&call] { return describe(call); });
}

void wait_analysis::expand_task(node from, task& call) {
  if (const thread_record* const runner = call.runner.load()) return graph_.add_edge(from, of(*runner));
  if (call.control.was_entered() || call.control.is_doomed()) return;
  const bool is_askers = !call.is_queued() && call.caller == asker_;
  if (call.deadline != never && !is_askers && asked_ != question::destruction) return;

  if (call.awaits_memory.load()) {
    may_change_ = true;
    if (!call.is_queued() || asked_ != question::thread_wait) graph_.add_edge(from, of_memory(call));
    return;
  }
  std::vector<std::pair<buffer_ptr, const claim*>> claims;
  std::vector<task_ptr> after;
  {
    const std::lock_guard lock(call.guard);
    for (const hold& each : call.holds) {
      if (each.buffer) claims.emplace_back(each.buffer, &each);
    }
    after = call.after;
  }
  bool will_fail = false;  // and then it needs no worker
  for (const auto& [buffer, wanted] : claims) {
    if (buffer->order.is_granted(*wanted)) {
      const std::lock_guard lock(call.guard);
      will_fail = will_fail || wanted->inherited;
    } else {
      graph_.add_edge(from, of_grant(buffer, *wanted));
    }
  }
  for (const task_ptr& earlier : after) {
    if (earlier->finished.load()) {
      will_fail = will_fail || earlier->outcome;
    } else {
      graph_.add_edge(from, of(*earlier));
    }
  }
  // It may have failed and let go of its marks since the first look.
  const bool needs_worker = call.is_queued() && call.runs_on() == side::host;
  if (needs_worker && !will_fail && !call.control.is_doomed()) graph_.add_edge(from, of_worker());
}

wait_analysis::queue_view& wait_analysis::view_of(const buffer_ptr& buffer) {
  queue_view& view = views_[buffer.get()];
  if (!view.buffer) {
    view.buffer = buffer;
    view.entries = buffer->order.inspect().queue;
    for (const resource::entry& each : view.entries) view.index.emplace(each.place, view.index.size());
  }
  return view;
}

wait_analysis::node wait_analysis::of_grant(const buffer_ptr& buffer, const claim& wanted) {
  queue_view& view = view_of(buffer);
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
  task& owner = static_cast<task&>(*entry.owner);
  const hold& held = static_cast<const hold&>(*entry.place);
  std::unique_lock lock(owner.guard);
  const bool leased = held.leases != 0;
  const bool attached = held.attached != 0;
  lock.unlock();
  if (!leased) return of(owner);

  const node lease = add({}, [&entry] { return describe(entry); });
  if (asked_ == question::destruction) graph_.block(lease);
  if (attached) graph_.add_edge(lease, of(*owner.caller));
  return lease;
}

wait_analysis::node wait_analysis::of_room(engine& runtime) {
  may_change_ = true;
  room& queue = runtime.queue_room;
  if (const auto known = known_.find(&queue); known != known_.end()) return known->second;
  const auto expand = [this, &queue](node self) {
    // A place that is taken but not listed belongs to a caller that is running.
    const std::vector<task_ptr> jobs = queue.jobs.all();
    const auto on_device = [](const task_ptr& job) { return job->position.load() && !job->keeps_room.load(); };
    if (jobs.size() < queue.capacity() || std::ranges::any_of(jobs, on_device)) return;
    for (const task_ptr& job : jobs) graph_.add_edge(self, job->keeps_room.load() ? of_worker() : of(*job));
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

const wait_analysis::returning_memory& wait_analysis::returning(engine& runtime, side which) {
  const auto [known, is_new] = returning_.try_emplace({&runtime, which});
  returning_memory& found = known->second;
  if (!is_new) return found;

  for (const buffer_ptr& buffer : runtime.buffers.all()) {
    if (const std::size_t bytes = buffer->dropped.load() ? buffer->data.allocated(which) : 0; bytes != 0) {
      queue_view& view = view_of(buffer);
      const node unused = add({}, [&view] { return "the dropped " + describe(*view.buffer); });
      graph_.add_edge(unused, of_prefix(view, view.entries.size(), false));
      found.parts.emplace_back(unused, bytes);
    }
    if (which != side::host || !buffer->data.staged()) continue;
    const queue_view& view = view_of(buffer);
    for (const resource::entry& user : view.entries) {
      std::unique_lock lock(static_cast<task&>(*user.owner).guard);
      const std::vector<window_ptr> staging = static_cast<const hold&>(*user.place).staging;
      lock.unlock();
      for (const window_ptr& each : staging) {
        const auto [place, first_user] = found.windows.try_emplace(key_of(buffer->data, *each));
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
  engine& runtime = *needy.runtime;
  auto need = runtime.memory_waits.need_of(needy);
  if (!need) return add({});
  const returning_memory& sources = returning(runtime, need->which);
  // Asked again, since a buffer that was dropped in between must not count as both kept and stuck.
  need = runtime.memory_waits.need_of(needy);
  if (!need || need->forecast.verdict != heap::outlook::later) return add({});

  // Its need includes the windows that it would share, so whether those come back changes nothing.
  std::set<node> shared;
  for (const window_key& each : need->staging) {
    if (const auto open = sources.windows.find(each); open != sources.windows.end())
      shared.insert(open->second);
  }
  const std::size_t slack = need->forecast.slack;
  const auto [known, is_new] = memory_.try_emplace({&sources, slack, shared});
  if (!is_new) return known->second;
  known->second = add({}, [&needy] { return "memory: " + needy.runtime->memory_waits.shortage_of(needy); });
  for (const auto& [source, bytes] : sources.parts) {
    if (!shared.contains(source)) graph_.add_edge(known->second, source, bytes);
  }
  graph_.tolerate(known->second, slack);
  return known->second;
}

}  // namespace tasuki::detail
