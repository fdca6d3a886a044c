#include "batch/batch.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "base/scope_exit.hpp"
#include "sched/endings.hpp"
#include "sched/execution.hpp"
#include "sched/paging.hpp"
#include "sched/progress.hpp"

namespace tasuki::detail {
namespace {

void prefetch_all(const std::vector<task_ptr>& jobs) {
  for (const task_ptr& job : jobs) prefetch_to_write(job.get(), sizeof(task));
}

/// A batch waits in that group's line, so that sharing one with a flood costs a quiet group nothing.
group_id rarest_group(const std::vector<task_ptr>& jobs) {
  std::map<group_id, std::size_t> counts;
  for (const task_ptr& job : jobs) ++counts[job->group()];
  return std::ranges::min_element(counts, {}, [](const auto& each) { return each.second; })->first;
}

}  // namespace

job_batch::job_batch(std::shared_ptr<batch_source> kind, priority level, batch_role role, std::size_t reserved)
    : job_group(*kind->runtime,
                [&] {
                  return call_facts{
                      .kind = verb::batch, .level = level, .where = kind->where, .name = kind->settings.name};
                }),
      kind_(std::move(kind)),
      role_(role),
      reserved_(reserved) {}

boost::intrusive_ptr<job_batch> job_batch::make(std::shared_ptr<batch_source> kind, priority level,
                                                batch_role role, std::size_t reserved) {
  if (!kind->runtime->gate.extend()) return nullptr;
  return adopt(new job_batch(std::move(kind), level, role, reserved));
}

bool job_batch::send_for(std::shared_ptr<batch_source> kind, priority level,
                         const std::shared_ptr<tenant>& group) {
  const auto made = make(std::move(kind), level, batch_role::held_back);
  if (!made) return false;
  made->set_group(group->id);
  made->places_.add(group);  // by the time that it is woken
  group->in_flight.join(*made);
  return true;
}

// NOLINTNEXTLINE(bugprone-exception-escape): only if the heap fails
void job_batch::wake() noexcept { runtime().dispatch.push(*this, facts().level); }

/// An empty batch must not stay in line for a stream, or they would pile up behind a slow one.
void job_batch::job_left() noexcept {
  if (parked_.empty() && leave_list()) wake();
}

bool job_batch::for_each_job(const std::function<bool(task&)>& visit) {
  return std::ranges::all_of(jobs_, [&](const task_ptr& job) { return visit(*job); });
}

void job_batch::set_aside(const std::vector<task_ptr>& jobs) {
  set_group(rarest_group(jobs));
  for (const task_ptr& job : jobs) {
    job->work().parked_with = this;
    parked_.push(*job);
    release(*job);
  }
}

/// Leaves the jobs that can go now, and owns those. Gives the device work that they follow. Jobs that follow
/// any go in a batch of their own, so that they hold up no job that could start at once.
fence_set job_batch::keep_ready(std::vector<task_ptr>& jobs, wake_set& ready) {
  scheduler& all = runtime();
  fence_set predecessors;
  std::vector<task_ptr> following;
  std::erase_if(jobs, [&](const task_ptr& job) {
    if (!job->state().acquire()) return true;
    job->work().parked_with.reset();
    job->own().met_its_batch = true;
    if (job->facts().group && !places_.cover(*job)) {
      kind_->hold_back(*job);
      return true;
    }
    if (!advance_queued(*job, wait_reason::batch)) return true;
    all.copies.make_room_for_results(job->claims(), all.memory_waits, all.memory.limit(side::host));
    fence_set own;
    add_predecessors(*job, role_ == batch_role::following ? predecessors : own);
    if (std::ranges::all_of(own, [&](fence each) { return all.streams.poll(each); })) return false;
    following.push_back(job);
    return true;
  });
  if (!following.empty()) {
    const auto later = make(kind_, facts().level, batch_role::following);
    later->set_aside(following);
    ready.push_back(later);
  }
  return predecessors;
}

void job_batch::run(wake_set& ready) {
  stream_pool& streams = runtime().streams;
  std::vector<task_ptr> jobs;
  parked_.take(jobs);
  if (role_ == batch_role::held_back) {
    kind_->gather_held(facts().level, group(), jobs);
    role_ = batch_role::following;  // it has one place, so it must not split
  } else if (is_counted()) {
    wake_set others;  // at once, for other dispatchers
    kind_->gather(facts().level, std::exchange(reserved_, 0), jobs, others);
    wake_all(others);
  }
  prefetch_all(jobs);
  const fence_set predecessors = keep_ready(jobs, ready);
  retry_line* const came_from = stalled_in_;
  if (jobs.empty()) {
    if (came_from != nullptr) came_from->offer_to_first();
    return leave({}, ready);
  }
  const stream_choice choice = streams.take(
      {.predecessors = predecessors, .level = facts().level, .came_from = came_from, .queued = this});
  stalled_in_ = choice.stall_in;
  if (choice.taken == nullptr) {
    for (const task_ptr& job : jobs) drop_pages(*job);
    set_aside(jobs);
    streams.stall(*this, *choice.stall_in, choice.stall_in == came_from, true);
    return job_left();  // they may all have, just now
  }
  std::erase_if(jobs, [](const task_ptr& job) { return !start_queued(*job); });
  if (jobs.empty()) {
    streams.give_back(*choice.taken);
    return leave({}, ready);
  }
  // This thread ends the stream's earlier batch, which those who waited for it have left. They go on first.
  wake_set unblocked;
  launch(std::move(jobs), *choice.taken, unblocked);
  for (waiter_ptr& each : unblocked) {
    if (static_cast<job_group&>(*each).facts().is_queued()) {
      ready.push_back(std::move(each));
    } else {
      each->wake();
    }
  }
  choice.taken->tidy();
}

void job_batch::call_function(stream_slot& on) {
  const batch_function& function = kind_->function;
  std::vector<std::byte> items(jobs_.size() * function.item_bytes);
  for (std::size_t i = 0; i != jobs_.size(); ++i) {
    view_list views(*jobs_[i], 1);
    std::construct_at(views.data(), view{&items[i * function.item_bytes], function.item_bytes});
    jobs_[i]->work().body({runtime().info.kind, nullptr}, views.data());
  }

  const end_signal signal{function.signals ? on.flags.offer(jobs_.size()) : nullptr, on.recorded() + 1};
  batch_view given{items.data(), jobs_.size(), signal};
  const scope_exit fail_singly([&] {
    for (const auto& [index, cause] : given.failed) {
      try {
        std::rethrow_exception(cause);
      } catch (...) {
        jobs_[index]->fail(failure_from_body(*jobs_[index]), true);
      }
    }
  });
  auto invoke = [&](stream where, const view*) { function.call(where, given); };
  runtime().device->run(on.stream(), {borrowed_body::of(invoke)});
  if (!runtime().copies.download_results(claims_of(jobs_), on) && signal.words != nullptr)
    on.flags.expect(signal.value, jobs_.size());
}

void job_batch::launch(std::vector<task_ptr> jobs, stream_slot& on, wake_set& ready) {
  jobs_ = std::move(jobs);
  places_.settle(jobs_);
  const auto body = [&] {
    runtime().counts.batches.add();
    runtime().counts.batched_jobs.add(jobs_.size());
    call_function(on);
    for (const task_ptr& job : jobs_) {
      for (const buffer_claim& each : job->claims()) prefetch_to_write(each.target, sizeof(resource));
    }
  };
  try {
    enqueue(*this, jobs_, on, body, ready);
  } catch (...) {  // NOLINT(bugprone-empty-catch): it is the jobs' outcome now
  }
  leave(jobs_.front()->position(), ready);
}

void job_batch::leave(fence position, wake_set& ready) {
  if (is_counted()) kind_->departed(facts().level, role_, position, ready);
  if (position) return;
  places_.give_back();
  runtime().gate.leave();
}

// NOLINTNEXTLINE(bugprone-exception-escape): only if the heap fails
void job_batch::complete(bool lost, wake_set& ready) noexcept {
  const waiter_ptr streams_own(this, false);
  prefetch_all(jobs_);
  places_.give_back();
  if (is_counted()) {
    wake_set next;  // at once, since finishing these takes as long as launching those
    kind_->finished(facts().level, next);
    wake_all(next);
  }
  for (const task_ptr& job : jobs_) finish_on_device(job, lost, ready);
  runtime().gate.leave(jobs_.size());
}

}  // namespace tasuki::detail
