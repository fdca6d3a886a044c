#include "inspect/trace.hpp"

#include <cerrno>
#include <cstdlib>
#include <deque>
#include <filesystem>
#include <fstream>

#include "base/text.hpp"
#include "inspect/trace_file.hpp"
#include "sched/describe.hpp"
#include "sched/waiting.hpp"

namespace tasuki::detail::trace {
namespace {

/// The newest are kept. With the limits on each span this bounds both the memory and the file.
constexpr std::size_t max_spans = 100'000;
constexpr std::size_t max_name_bytes = 200;
constexpr std::size_t max_buffers_per_span = 16;

struct recording {
  mutex guard;
  std::deque<span> spans TASUKI_GUARDED_BY(guard);
  bool changed TASUKI_GUARDED_BY(guard) = false;
  atomic<bool> enabled{false};

  mutex file_guard;
  std::filesystem::path path TASUKI_GUARDED_BY(file_guard);
};

void add(span added) {
  if (added.name.size() > max_name_bytes) added.name.resize(max_name_bytes);
  auto& all = immortal<recording>();
  const lock_guard lock(all.guard);
  if (all.spans.size() == max_spans) all.spans.pop_front();
  all.spans.push_back(std::move(added));
  all.changed = true;
}

span on_thread(const thread_record& thread, span::kind what, const job_group& call, time_point begin) {
  const call_facts& facts = call.facts();
  return {.what = what,
          .row = concat("thread ", thread.tid, ' ', thread.name),
          .name = facts.name.empty() ? name_of(facts) : facts.name,
          .where = facts.where,
          .call = facts.id,
          .runtime = call.runtime().number,
          .begin = begin,
          .end = clock::now()};
}

/// It keeps each task's span with the task, from when that starts until it ends.
class tracer final : public observer {
 public:
  void enqueue_begins(job_group& /*group*/, task_span jobs) override {
    for (const task_ptr& job : jobs) open(*job, span::kind::device);
  }

  void host_turn_begins(task& user) override { open(user, span::kind::host); }

  void device_turn_begins(task& lease, const stream_slot& /*on*/) override { open(lease, span::kind::host); }

  void body_ended(job_group& group, task_span jobs, const stream_slot* on) override {
    task& first = *jobs.front();
    if (on != nullptr) add(on_thread(this_thread(), span::kind::body, group, span_of(first).begin));
    if (first.facts().kind == verb::on_host) close(first);
  }

  void device_work_ended(task& job) override {
    span_of(job).row = concat("runtime ", job.runtime().number, " stream ", job.position().slot());
    close(job);
  }

  void turn_ends(task& user, const buffer_claim& held) override {
    if (user.facts().kind == verb::on_host) return;
    span turn = on_thread(user.caller(), span::kind::host, user, span_of(user).begin);
    turn.name += (held.exclusive ? " to write " : " to read ") +
                 (held.buffer->name.empty() ? concat('#', held.buffer->id) : held.buffer->name);
    turn.buffers.push_back(use_of(held));
    add(std::move(turn));
  }

  void thread_waited(const wait& in, time_point began) override {
    const thread_record& self = this_thread();
    add({.what = span::kind::wait,
         .row = concat("thread ", self.tid, ' ', self.name),
         .name = "wait",
         .where = in.where,
         .runtime = in.runtime.number,
         .begin = began,
         .end = clock::now()});
  }

 private:
  static span& span_of(task& job) { return *static_cast<span*>(job.own().observation.get()); }

  static span::buffer_use use_of(const buffer_claim& held) {
    return {held.buffer->id, held.extent(), held.exclusive};
  }

  static void open(task& job, span::kind what) {
    auto work = std::make_shared<span>(on_thread(this_thread(), what, job, clock::now()));
    for (const task_ptr& each : job.after()) {
      if (work->after.size() != max_buffers_per_span)
        work->after.emplace_back(each->runtime().number, each->facts().id);
    }
    for (const buffer_claim& each : job.claims()) {
      if (work->buffers.size() != max_buffers_per_span) work->buffers.push_back(use_of(each));
    }
    job.own().observation = std::move(work);
  }

  static void close(task& job) {
    span_of(job).end = clock::now();
    add(std::move(span_of(job)));
  }
};

void open_file() {
  const char* const name = std::getenv("TASUKI_TRACE");  // NOLINT(concurrency-mt-unsafe): we never set any
  if (name == nullptr || *name == '\0') return;
  auto& all = immortal<recording>();
  const lock_guard lock(all.file_guard);
  if (all.enabled.load()) return;
  if (!std::ofstream(name, std::ios::app)) {
    throw failure(errc::invalid_argument,
                  concat("TASUKI_TRACE names ", quote(name),
                         ", which cannot be written: ", std::generic_category().message(errno)));
  }
  all.path = std::filesystem::absolute(name);  // the working directory may change
  const lock_guard spans_lock(all.guard);
  all.changed = true;
  all.enabled = true;
}

}  // namespace

std::unique_ptr<observer> start() {
  open_file();
  return immortal<recording>().enabled.load() ? std::make_unique<tracer>() : nullptr;
}

void save() {
  auto& all = immortal<recording>();
  if (!all.enabled.load()) return;
  const lock_guard file_lock(all.file_guard);
  std::vector<span> spans;
  {
    const lock_guard lock(all.guard);
    if (!std::exchange(all.changed, false)) return;
    spans.assign(all.spans.begin(), all.spans.end());
  }
  std::ofstream file(all.path);
  write_json(file, std::move(spans));
}

}  // namespace tasuki::detail::trace
