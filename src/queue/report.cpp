#include "queue/report.hpp"

#include <algorithm>
#include <array>
#include <mutex>

#include "base/text.hpp"
#include "queue/describe.hpp"
#include "queue/waiting.hpp"

namespace tasuki::detail {
namespace {

constexpr std::size_t max_claims_shown = 16;
constexpr std::size_t max_buffers_shown = 256;
constexpr std::size_t max_jobs_shown = 8;

std::string dump_memory(const char* name, const memory_statistics& memory) {
  return concat(name, " bytes: ", memory.used, " used, ", memory.pooled, " pooled, limit ", memory.limit, '\n');
}

/// Nothing for a buffer that is idle and sound.
std::string dump_buffer(engine& runtime, tracked_buffer& buffer) {
  const resource::snapshot seen = buffer.order.inspect(max_claims_shown + 1);
  std::string text;
  const auto add_running = [&](const char* how, mark position) {
    if (position && !runtime.lanes.is_done(position))
      text += concat("  ", how, describe(runtime, position), '\n');
  };
  add_running("being written by ", seen.last_write);
  for (const mark each : seen.reads) add_running("being read by ", each);
  for (std::size_t i = 0; i != std::min(seen.queue.size(), max_claims_shown); ++i) {
    text += (seen.queue[i].granted ? "  held by " : "  awaited by ") + describe(seen.queue[i]) + '\n';
  }
  if (seen.queue.size() > max_claims_shown) text += "  and more\n";
  if (seen.failed) text += "  marked by a failure: " + first_cause(seen.failed)->text + '\n';
  if (text.empty()) return text;
  return concat(describe(buffer), ", ", buffer.data.bytes(), " bytes", buffer.dropped.load() ? ", dropped" : "",
                ":\n", text);
}

std::string dump_buffers(engine& runtime) {
  std::vector<buffer_ptr> buffers = runtime.buffers.all();
  std::ranges::sort(buffers, {}, [](const buffer_ptr& each) { return each->id; });
  std::string text;
  std::size_t shown = 0;
  for (const buffer_ptr& each : buffers) {
    const std::string entry = dump_buffer(runtime, *each);
    if (entry.empty()) continue;
    if (++shown > max_buffers_shown) return text + "and more buffers\n";
    text += entry;
  }
  return text;
}

std::string dump_lanes(engine& runtime) {
  std::string text;
  for (const auto& each : runtime.lanes) {
    if (each->idle()) continue;
    text += concat("stream ", each->index(), ", ", each->jobs_in_flight(), " jobs in flight:\n");
    std::size_t shown = 0;
    each->for_each_job([&](task& job, std::uint64_t /*sequence*/) {
      const bool fits = ++shown <= max_jobs_shown;
      text += fits ? concat("  ", describe(job), ", ", to_text(clock::now() - job.created), " old\n")
                   : "  and more\n";
      return fits;
    });
  }
  return text;
}

std::string dump_queue(engine& runtime) {
  std::vector<task_ptr> jobs = runtime.queue_room.jobs.all();
  std::erase_if(jobs, [](const task_ptr& each) { return each->position.load() || each->finished.load(); });
  std::ranges::sort(jobs, {}, [](const task_ptr& each) { return std::pair(each->created, each->id); });
  std::string text = jobs.empty() ? "" : "oldest jobs on the host:\n";
  std::array<std::size_t, 2> shown{};  // of those that wait and those that run, so that neither hides the other
  for (const task_ptr& job : jobs) {
    if (shown[job->control.was_entered() ? 1 : 0]++ >= max_jobs_shown) continue;
    text += concat("  ", describe(*job), ", ", to_text(clock::now() - job->created),
                   " old: ", job->control.was_entered() ? "running" : "so far " + describe_wait(*job), '\n');
  }
  return text;
}

std::string dump_threads(engine& runtime) {
  std::string text;
  for_each_sleeper(&runtime, [&](const thread_record& thread, const wait& in) {
    text += concat(describe(thread), " is blocked at ", to_text(in.where), ": ");
    if (in.what == wait::goal::shutdown) {
      text += "in shutdown\n";
    } else if (in.what == wait::goal::job_end) {
      text += "waiting for " + describe(*in.subject) + '\n';
    } else {
      text += concat("in ", name_of(*in.subject), ", so far ", describe_wait(*in.subject), '\n');
    }
  });
  return text;
}

/// A job whose results the caller has seen must not show as running.
void settle(engine& runtime) {
  if (!process::exiting()) runtime.lanes.retire_known();
}

}  // namespace

statistics gather_statistics(engine& runtime) {
  settle(runtime);
  const engine::counters& counts = runtime.counts;
  statistics now{.jobs_succeeded = counts.succeeded_on_host.read(),
                 .jobs_failed = counts.failed.read(),
                 .jobs_cancelled = counts.cancelled.read(),
                 .jobs_timed_out = counts.timed_out.read(),
                 .leases = counts.leases.read(),
                 .deadlocks_refused = counts.deadlocks.read(),
                 .callback_errors = counts.callback_errors.read(),
                 .buffers = runtime.buffers.size(),
                 .host_waits = counts.host_waits.read(),
                 .time_blocked = std::chrono::nanoseconds(counts.nanoseconds_blocked.read()),
                 .batches = counts.batches.read(),
                 .batched_jobs = counts.batched_jobs.read(),
                 .graph_replays = counts.graph_replays.read(),
                 .graph_captures = counts.graph_captures.read(),
                 .graph_fallbacks = counts.graph_fallbacks.read(),
                 .uploads = counts.uploads.copies.read(),
                 .downloads = counts.downloads.copies.read(),
                 .bytes_uploaded = counts.uploads.bytes.read(),
                 .bytes_downloaded = counts.downloads.bytes.read(),
                 .device = runtime.memory.statistics(side::device),
                 .pinned = runtime.memory.statistics(side::host)};
  time_point oldest = never;
  runtime.queue_room.jobs.for_each([&](const task& job) {
    if (job.finished.load()) return;
    oldest = std::min(oldest, job.created);
    if (!job.control.was_entered()) ++now.jobs_queued;
  });
  for (const auto& each : runtime.lanes) {
    now.event_waits += each->event_waits.load();
    now.jobs_succeeded += each->jobs_succeeded.load();
    each->for_each_job([&](const task& job, std::uint64_t /*sequence*/) {
      oldest = std::min(oldest, job.created);
      ++now.jobs_in_flight;
      return true;
    });
  }
  if (oldest != never) now.oldest_job = clock::now() - oldest;
  for_each_sleeper(&runtime, [&](const thread_record&, const wait&) { ++now.threads_blocked; });
  return now;
}

std::string dump(engine& runtime) {
  const statistics now = gather_statistics(runtime);
  std::string text =
      concat("tasuki runtime on ", runtime.info.name, runtime.admissions.closed() ? ", shut down" : "", ": ",
             now.jobs_queued, " jobs queued, ", now.jobs_in_flight, " in flight, ", now.buffers, " buffers\n");
  if (runtime.fault.lost()) text += "device lost: " + runtime.fault.cause().text + '\n';
  text += dump_memory("device", now.device) + dump_memory("pinned", now.pinned);
  text += dump_threads(runtime) + dump_buffers(runtime) + dump_queue(runtime) + dump_lanes(runtime);
  const std::lock_guard lock(runtime.last_callback_error_guard);
  if (now.callback_errors != 0) text += "last exception from a callback: " + runtime.last_callback_error + '\n';
  return text;
}

}  // namespace tasuki::detail
