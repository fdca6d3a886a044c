#include "inspect/report.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "sched/describe.hpp"
#include "sched/waiting.hpp"

namespace tasuki::detail {
namespace {

constexpr std::size_t max_claims_shown = 16;
constexpr std::size_t max_buffers_shown = 256;
constexpr std::size_t max_jobs_shown = 8;

std::string dump_memory(const char* name, const memory_statistics& memory) {
  return concat(name, " bytes: ", memory.used, " used, ", memory.pooled, " pooled, limit ", memory.limit, '\n');
}

/// Nothing for a buffer that is idle and sound.
std::string dump_buffer(scheduler& runtime, tracked_buffer& buffer) {
  const resource::activity seen = buffer.order.inspect(runtime.streams.known_done);
  const std::vector<resource::entry> queue = buffer.order.list({.most = max_claims_shown + 1});
  std::string text;
  for (const fence each : seen.writes) text += "  being written by " + describe(runtime.streams, each) + '\n';
  for (const fence each : seen.reads) text += "  being read by " + describe(runtime.streams, each) + '\n';
  for (std::size_t i = 0; i != std::min(queue.size(), max_claims_shown); ++i) {
    text += (queue[i].granted ? "  held by " : "  awaited by ") + describe(queue[i]) + '\n';
  }
  if (queue.size() > max_claims_shown) text += "  and more\n";
  if (const auto& [range, cause] = seen.first_marked; cause)
    text +=
        concat("  marked by a failure: ", first_cause(cause)->text, " (first in bytes ", to_text(range), ")\n");
  if (text.empty()) return text;
  return concat(describe(buffer), ", ", buffer.data.bytes(), " bytes", buffer.dropped.load() ? ", dropped" : "",
                ":\n", text);
}

std::string dump_buffers(scheduler& runtime) {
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

std::string dump_streams(scheduler& runtime) {
  std::string text;
  for (const auto& each : runtime.streams) {
    if (each->idle()) continue;
    text += concat("stream ", each->index(), ", ", each->jobs_in_flight(), " jobs in flight:\n");
    std::size_t shown = 0;
    for_each_job(*each, [&](task& job, std::uint64_t /*sequence*/) {
      const bool fits = ++shown <= max_jobs_shown;
      text += fits ? concat("  ", describe(job), ", ", to_text(clock::now() - job.facts().created), " old\n")
                   : "  and more\n";
      return fits;
    });
  }
  return text;
}

std::string dump_queue(scheduler& runtime) {
  std::vector<task_ptr> jobs = runtime.queued_jobs.all();
  std::erase_if(jobs, [](const task_ptr& each) { return each->position() || each->state().has_finished(); });
  std::ranges::sort(jobs, {},
                    [](const task_ptr& each) { return std::pair(each->facts().created, each->facts().id); });
  std::string text = jobs.empty() ? "" : "oldest jobs on the host:\n";
  std::array<std::size_t, 2> shown{};  // of those that wait and those that run, so that neither hides the other
  for (const task_ptr& job : jobs) {
    if (shown[job->state().has_started() ? 1 : 0]++ >= max_jobs_shown) continue;
    text += concat("  ", describe(*job), ", ", to_text(clock::now() - job->facts().created),
                   " old: ", job->state().has_started() ? "running" : "so far " + describe_wait(*job), '\n');
  }
  return text;
}

std::string dump_threads(scheduler& runtime) {
  std::string text;
  for_each_sleeper(&runtime, [&](const thread_record& thread, const wait& in) {
    text += concat(describe(thread), " is blocked", at(in.where), ": ");
    if (in.what == wait::goal::shutdown) {
      text += "in shutdown\n";
    } else if (in.what == wait::goal::job_end ||
               (in.what == wait::goal::handling && in.subject->facts().is_queued())) {
      text += "waiting for " + describe(*in.subject) + '\n';
    } else {
      text += concat("in ", name_of(in.subject->facts()), ", so far ", describe_wait(*in.subject), '\n');
    }
  });
  return text;
}

/// A job whose results the caller has seen must not show as running.
void settle(scheduler& runtime) {
  if (!process::exiting()) runtime.streams.retire_known();
}

}  // namespace

statistics gather_statistics(scheduler& runtime) {
  settle(runtime);
  const scheduler::counters& counts = runtime.counts;
  statistics now{.jobs_succeeded = counts.succeeded.read(),
                 .jobs_failed = counts.failed.read(),
                 .jobs_cancelled = counts.cancelled.read(),
                 .jobs_timed_out = counts.timed_out.read(),
                 .leases = counts.leases.read(),
                 .deadlocks_refused = counts.deadlocks.read(),
                 .callback_errors = runtime.host_work.errors.read(),
                 .buffers = runtime.buffers.size(),
                 .host_waits = counts.host_waits.read(),
                 .time_blocked = std::chrono::nanoseconds(counts.nanoseconds_blocked.read()),
                 .batches = counts.batches.read(),
                 .batched_jobs = counts.batched_jobs.read(),
                 .graph_replays = counts.graph_replays.read(),
                 .graph_captures = counts.graph_captures.read(),
                 .graph_fallbacks = counts.graph_fallbacks.read(),
                 .uploads = runtime.copies.uploads.copies.read(),
                 .downloads = runtime.copies.downloads.copies.read(),
                 .bytes_uploaded = runtime.copies.uploads.bytes.read(),
                 .bytes_downloaded = runtime.copies.downloads.bytes.read(),
                 .device = runtime.memory.statistics(side::device),
                 .pinned = runtime.memory.statistics(side::host),
                 .bytes_evicted = runtime.pages.bytes_evicted.read()};
  time_point oldest = never;
  runtime.queued_jobs.for_each([&](const task& job) {
    if (job.state().has_finished()) return;
    oldest = std::min(oldest, job.facts().created);
    if (!job.state().has_started()) ++now.jobs_queued;
  });
  for (const auto& each : runtime.streams) {
    now.event_waits += each->event_waits();
    for_each_job(*each, [&](const task& job, std::uint64_t /*sequence*/) {
      oldest = std::min(oldest, job.facts().created);
      ++now.jobs_in_flight;
      return true;
    });
  }
  if (oldest != never) now.oldest_job = clock::now() - oldest;
  for_each_sleeper(&runtime, [&](const thread_record&, const wait&) { ++now.threads_blocked; });
  return now;
}

std::string dump(scheduler& runtime) {
  const statistics now = gather_statistics(runtime);
  std::string text =
      concat("tasuki runtime on ", runtime.info.name, runtime.gate.closed() ? ", shut down" : "", ": ",
             now.jobs_queued, " jobs queued, ", now.jobs_in_flight, " in flight, ", now.buffers, " buffers\n");
  if (runtime.health.lost()) text += "device lost: " + runtime.health.cause().text + '\n';
  text += dump_memory("device", now.device) + dump_memory("pinned", now.pinned);
  text += dump_threads(runtime) + dump_buffers(runtime) + dump_queue(runtime) + dump_streams(runtime);
  if (const std::size_t waiting = runtime.host_work.callbacks_waiting(); waiting != 0)
    text += concat(waiting, " callbacks, or callables of ended jobs, wait for a worker\n");
  if (now.callback_errors != 0)
    text += "last exception from a callback: " + runtime.host_work.last_error() + '\n';
  return text;
}

}  // namespace tasuki::detail
