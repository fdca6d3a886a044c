#include "queue/batches.hpp"

#include <algorithm>
#include <mutex>
#include <utility>

#include "queue/batcher.hpp"
#include "queue/describe.hpp"
#include "queue/endings.hpp"
#include "queue/engine.hpp"
#include "queue/execution.hpp"
#include "queue/progress.hpp"
#include "queue/trace.hpp"
#include "queue/transfers.hpp"

namespace tasuki::detail {
namespace {

using job_list = std::vector<task_ptr>;

void prefetch_all(const job_list& jobs) {
  for (const task_ptr& job : jobs) prefetch_to_write(job.get(), sizeof(task));
}

void set_all_down(job_list& jobs) {
  std::erase_if(jobs, [](const task_ptr& job) { return !set_down(*job); });
}

/// Leaves the batch with the jobs that can go now, and drives those. Gives the device work that they follow.
/// Jobs that follow any go in a batch of their own, so that they hold up no job that could start at once.
mark_set keep_ready_jobs(task& carrier, ready_parties& ready) {
  engine& runtime = *carrier.runtime;
  batch_load& load = *carrier.load;
  mark_set predecessors;
  job_list following;
  std::erase_if(load.jobs, [&](const task_ptr& job) {
    if (!job->control.begin_driving() || !advance_queued(*job, obstacle_kind::batch)) return true;
    make_room_for_results(*job);
    mark_set own;
    add_marks_of_after(*job, own);
    add_predecessors(*job, own);
    if (load.what == batch_load::role::following) {
      predecessors.add(own);
      return false;
    }
    if (std::ranges::all_of(own, [&](mark each) { return runtime.lanes.poll(each); })) return false;
    following.push_back(job);
    return true;
  });
  set_all_down(following);
  if (!following.empty()) {
    ready.emplace_back(
        load.kind->make_carrier(carrier.level, batch_load::role::following, std::move(following)));
  }
  return predecessors;
}

/// Ends a batch that has no jobs left.
void discard(task& carrier, ready_parties& ready) {
  engine& runtime = *carrier.runtime;
  if (carrier.taken_lane != nullptr) runtime.lanes.give_back(*carrier.taken_lane);
  carrier.load->kind->departed(carrier, {}, ready);
  carrier.load.reset();
  runtime.admissions.leave();
}

/// False if the driver refused, which has ended the jobs.
bool enqueue_shared_prelude(task& carrier, lane& on) {
  const job_list& jobs = carrier.load->jobs;
  try {
    for (const task_ptr& job : jobs) note_if_settled(*job);
    if (!std::ranges::all_of(jobs, [](const task_ptr& job) { return job->settled; }))
      start_uploads(carrier, on);
    for (const task_ptr& job : jobs) follow_predecessors(*job, on);
    scrub_on_device(jobs, on);
  } catch (const failure& refused) {
    for (const task_ptr& job : jobs) fail_unrun(*job, refused.in(describe(carrier)));
    return false;
  }
  for (const task_ptr& job : jobs) {
    if (!job->settled) commit(*job);
  }
  return true;
}

/// Gives each job's failure, or null.
std::vector<failure_ptr> call_function(task& carrier, lane& on) {
  const job_list& jobs = carrier.load->jobs;
  const batch_function& function = carrier.load->kind->function;
  std::vector<std::byte> items(jobs.size() * function.item_bytes);
  for (std::size_t i = 0; i != jobs.size(); ++i) {
    view_list views(*jobs[i], 1);
    std::construct_at(views.data(), view{&items[i * function.item_bytes], function.item_bytes});
    jobs[i]->body({carrier.runtime->info.kind, nullptr}, views.data());
  }

  std::vector<failure_ptr> causes(jobs.size());
  const end_signal signal{function.signals ? on.flags.offer(jobs.size()) : nullptr, on.recorded() + 1};
  batch_view given{items.data(), jobs.size(), signal};
  try {
    auto invoke = [&](stream where, const view*) { function.call(where, given); };
    call_body(carrier, on, {borrowed_body::of(invoke)});
    if (!download_results(carrier, on) && signal.words != nullptr) on.flags.expect(signal.value, jobs.size());
  } catch (...) {
    const failure_ptr cause = failure_from_body(carrier);
    std::ranges::transform(jobs, causes.begin(), [&](const task_ptr& job) {
      return std::make_shared<const failure>(cause->in(describe_fully(*job)));
    });
  }
  for (const auto& [index, cause] : given.failed) {
    try {
      std::rethrow_exception(cause);
    } catch (...) {
      causes[index] = failure_from_body(*jobs[index]);
    }
  }
  return causes;
}

void publish(task& carrier, lane& on, const std::vector<failure_ptr>& causes, ready_parties& ready) {
  engine& runtime = *carrier.runtime;
  const job_list& jobs = carrier.load->jobs;
  on.record();
  for (const task_ptr& job : jobs) {
    for (const hold& each : job->holds) prefetch_to_write(each.target, sizeof(resource));
  }
  runtime.counts.batches.add();
  runtime.counts.batched_jobs.add(jobs.size());
  if (trace::enabled()) {
    trace::body(carrier);
    for (const task_ptr& job : jobs) job->entered_at = carrier.entered_at;
  }
  {
    // Another thread may retire the batch from here on, and waits at this guard.
    const std::lock_guard lock(carrier.guard);
    const mark position = on.publish(task_ptr(&carrier));
    carrier.position = position;
    on.give_back();
    carrier.load->kind->departed(carrier, position, ready);
    for (std::size_t i = 0; i != jobs.size(); ++i) {
      const std::lock_guard own(jobs[i]->guard);
      release_enqueued(*jobs[i], position, causes[i], ready);
    }
  }
  runtime.lanes.offer(on);
}

}  // namespace

void drive_batch(task& carrier, ready_parties& ready) {
  job_list& jobs = carrier.load->jobs;
  if (carrier.load->what == batch_load::role::open) carrier.load->kind->gather(carrier);
  prefetch_all(jobs);
  const mark_set predecessors = keep_ready_jobs(carrier, ready);
  if (jobs.empty()) return discard(carrier, ready);
  if (const obstacle no_lane = carrier.runtime->lanes.take(carrier, predecessors)) {
    set_all_down(jobs);
    return park(carrier, no_lane);
  }

  lane& on = *carrier.taken_lane;
  std::erase_if(jobs, [](const task_ptr& job) { return !enter_queued(*job); });
  launch_batch(carrier, ready);

  // Threads that wait go on first. Then this one ends the lane's earlier batch, which they have left to it.
  const auto resumes_thread = [](const auto& each) {
    task& unblocked = static_cast<task&>(*each);
    if (!unblocked.is_queued()) resume(unblocked);
    return !unblocked.is_queued();
  };
  ready.erase(std::ranges::remove_if(ready, resumes_thread).begin(), ready.end());
  on.tidy();
}

void launch_batch(task& carrier, ready_parties& ready) {
  lane& on = *carrier.taken_lane;
  if (trace::enabled()) carrier.entered_at = clock::now();
  if (carrier.load->jobs.empty() || !enqueue_shared_prelude(carrier, on)) return discard(carrier, ready);
  publish(carrier, on, call_function(carrier, on), ready);
}

void finish_batch(task& carrier, buffer_releases& buffers) {
  {
    const std::lock_guard published(carrier.guard);
  }
  prefetch_all(carrier.load->jobs);
  carrier.load->kind->finished(carrier);
  const std::unique_ptr<batch_load> load = std::move(carrier.load);
  for (task_ptr& job : load->jobs) finish_on_device(std::move(job), buffers);
  carrier.runtime->admissions.leave(load->jobs.size());
}

}  // namespace tasuki::detail
