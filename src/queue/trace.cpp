#include "queue/trace.hpp"

#include <cerrno>
#include <cstdlib>
#include <deque>
#include <filesystem>
#include <fstream>
#include <mutex>

#include "base/text.hpp"
#include "queue/describe.hpp"
#include "queue/engine.hpp"
#include "queue/trace_file.hpp"

namespace tasuki::detail::trace {
namespace {

/// The newest are kept. With the limits on each span this bounds both the memory and the file.
constexpr std::size_t max_spans = 100'000;
constexpr std::size_t max_name_bytes = 200;
constexpr std::size_t max_buffers_per_span = 16;

struct recording {
  mutex guard;
  std::deque<span> spans;
  bool changed = false;

  std::mutex file_guard;
  std::filesystem::path path;
};

void add(span added) {
  if (added.name.size() > max_name_bytes) added.name.resize(max_name_bytes);
  auto& all = immortal<recording>();
  const std::lock_guard lock(all.guard);
  if (all.spans.size() == max_spans) all.spans.pop_front();
  all.spans.push_back(std::move(added));
  all.changed = true;
}

span on_thread(const thread_record& thread, span::kind what, const task& call) {
  return {.what = what,
          .row = concat("thread ", thread.tid, ' ', thread.name),
          .name = call.name.empty() ? name_of(call) : call.name,
          .where = call.where,
          .call = call.id,
          .runtime = call.runtime->number,
          .begin = call.entered_at,
          .end = clock::now()};
}

void add_dependencies(span& into, const task& job) {
  for (const task_ptr& each : job.after) {
    if (into.after.size() != max_buffers_per_span) into.after.emplace_back(each->runtime->number, each->id);
  }
  for (const hold& each : job.holds) {
    if (into.buffers.size() != max_buffers_per_span) into.buffers.push_back({each.buffer->id, each.exclusive});
  }
}

}  // namespace

std::atomic<bool> is_enabled{false};

void start() {
  const char* const name = std::getenv("TASUKI_TRACE");  // NOLINT(concurrency-mt-unsafe): we never set any
  if (name == nullptr || *name == '\0') return;
  auto& all = immortal<recording>();
  const std::lock_guard lock(all.file_guard);
  if (enabled()) return;
  if (!std::ofstream(name, std::ios::app)) {
    throw failure(errc::invalid_argument,
                  concat("TASUKI_TRACE names ", quote(name),
                         ", which cannot be written: ", std::generic_category().message(errno)));
  }
  all.path = std::filesystem::absolute(name);  // the working directory may change
  all.changed = true;
  is_enabled = true;
}

void save() {
  if (!enabled()) return;
  auto& all = immortal<recording>();
  const std::lock_guard file_lock(all.file_guard);
  std::unique_lock lock(all.guard);
  if (!std::exchange(all.changed, false)) return;
  std::vector<span> spans(all.spans.begin(), all.spans.end());
  lock.unlock();
  std::ofstream file(all.path);
  write_json(file, std::move(spans));
}

void body(const task& job) { add(on_thread(this_thread(), span::kind::body, job)); }

void device_work(task& job) {
  span work = on_thread(this_thread(), span::kind::device, job);
  {
    const std::lock_guard lock(job.guard);  // its driver may still be publishing it
    work.row = concat("runtime ", work.runtime, " stream ", job.position.load().lane());
    add_dependencies(work, job);
  }
  add(std::move(work));
}

void host_job(const task& job) {
  span work = on_thread(this_thread(), span::kind::host, job);
  add_dependencies(work, job);
  add(std::move(work));
}

void lease(const task& taken, const hold& held) {
  span turn = on_thread(*taken.caller, span::kind::host, taken);
  turn.name += (held.exclusive ? " to write " : " to read ") +
               (held.buffer->name.empty() ? concat('#', held.buffer->id) : held.buffer->name);
  turn.buffers.push_back({held.buffer->id, held.exclusive});
  add(std::move(turn));
}

void blocked(const wait& in, time_point began, time_point ended) {
  const thread_record& self = this_thread();
  add({.what = span::kind::wait,
       .row = concat("thread ", self.tid, ' ', self.name),
       .name = "wait",
       .where = in.where,
       .runtime = in.runtime.number,
       .begin = began,
       .end = ended});
}

}  // namespace tasuki::detail::trace
