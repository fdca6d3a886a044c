#include "inspect/checks.hpp"

#include <algorithm>
#include <cstring>

#include "backend/checking/findings.hpp"
#include "base/text.hpp"
#include "batch/graph_cache.hpp"
#include "sched/describe.hpp"
#include "sched/member_pool.hpp"

namespace tasuki::detail {
namespace {

struct running_body {
  checking_backend* checker = nullptr;
  job_group* group = nullptr;
  stream_id stream = nullptr;
};

/// What one thread is in. A host job may launch, so it can be in both.
struct checked_thread {
  running_body on_host;
  running_body on_device;
  const job_group* enqueueing = nullptr;
};

use_label label_of(const buffer_claim& held) {
  if (held.owner == nullptr)
    return std::make_shared<const std::string>("the eviction of " + describe(*held.buffer));
  return std::make_shared<const std::string>(describe(owner_of(held)) + " on " + describe(*held.buffer));
}

view bytes_of(const buffer_claim& held, const buffer_access& used) {
  return memory_of(held, used, owner_of(held).facts().data_side());
}

/// A token has no memory, so one byte of its own stands in.
memory_use use_of(const buffer_claim& held, const buffer_access& used, const use_label& who) {
  const view memory = held.buffer->is_token ? view{held.buffer.get(), 1} : bytes_of(held, used);
  return {memory.data, memory.bytes, used.mode != access_mode::read, who};
}

/// Whether the user may count on nothing in this range.
bool is_discarded(const buffer_claim& held, const buffer_access& used) {
  return used.mode == access_mode::overwrite && !used.range.empty() &&
         std::ranges::none_of(held.accesses, [&](const buffer_access& other) {
           return other.mode != access_mode::overwrite && other.range.overlaps(used.range);
         });
}

bool is_read_held_by(const resource::entry& claim, const thread_record& thread) {
  task& owner = owner_of(*claim.held);
  const bool leased =
      &owner.caller() == &thread && owner.status_of(static_cast<const buffer_claim&>(*claim.held)).attached;
  return !claim.held->exclusive && (leased || owner.runner() == &thread);
}

class check_observer final : public observer {
 public:
  explicit check_observer(checking_backend& checker) noexcept : checker_(checker) {}

  void call_begins(task& call) override {
    if (call.facts().is_queued() || !call.facts().may_wait || !call.caller().holds_something()) return;
    for (const buffer_claim& wanted : call.claims()) {
      // A write is a deadlock already, and is refused as one.
      if (wanted.exclusive || wanted.is_void()) continue;
      for (const resource::entry& each : wanted.target->list({.range = wanted.range})) {
        if (!each.granted || !is_read_held_by(each, call.caller())) continue;
        return report_finding(finding_kind::reentrant_read,
                              concat("re-entrant read: ", describe(call), " reads ", describe(*wanted.buffer),
                                     "\n  which its thread holds by ", describe(each),
                                     "\n  a writer that came between the two would deadlock them"));
      }
    }
  }

  void enqueue_begins(job_group& group, task_span /*jobs*/) override {
    per_thread<checked_thread>().enqueueing = &group;
  }

  void body_begins(job_group& group, task_span jobs, const stream_slot* on) override {
    if (on != nullptr) declare_uses(jobs, on->stream());
    if (const task& job = *jobs.front(); job.pool() != nullptr) {
      const memory_use member{job.pool()->member_of(job), 1, true,
                              std::make_shared<const std::string>(describe(job) + " on its member")};
      on != nullptr ? checker_.uses.enqueue(on->stream(), member) : checker_.uses.open(&group, member);
    }
    body_on(on) = {&checker_, &group, on != nullptr ? on->stream() : nullptr};
  }

  void body_ended(job_group& group, task_span /*jobs*/, const stream_slot* on) override {
    checker_.uses.close(&group);
    body_on(on) = {};
  }

  void host_turn_begins(task& user) override {
    if (user.facts().in_place) return;
    for (const buffer_claim& held : user.claims()) {
      const use_label who = label_of(held);
      for (const buffer_access& used : held.accesses) {
        checker_.uses.open(&held, use_of(held, used, who));
        if (is_discarded(held, used))
          std::memset(bytes_of(held, used).data, checking_backend::pattern, used.range.size());
      }
      open_pages(held, who);
    }
  }

  void device_turn_begins(task& lease, const stream_slot& on) override {
    const task_ptr kept(&lease);
    declare_uses({&kept, 1}, on.stream());
  }

  void host_turn_ends(const buffer_claim& held) override {
    checker_.pages.close(&held);
    checker_.uses.close(&held);
  }

  void redirect(const buffer_claim& held, view* memory) override {
    memory->data = checker_.pages.translate(&held, memory->data);
  }

 private:
  static running_body& body_on(const stream_slot* on) {
    auto& self = per_thread<checked_thread>();
    return on != nullptr ? self.on_device : self.on_host;
  }

  void declare_uses(task_span jobs, stream_id on) {
    std::vector<std::pair<const void*, memory_use>> all;
    for (const task_ptr& job : jobs) {
      for (const buffer_claim& held : job->claims()) {
        const use_label who = label_of(held);
        for (const buffer_access& used : held.accesses) {
          checker_.uses.enqueue(on, all.emplace_back(job.get(), use_of(held, used, who)).second);
          if (is_discarded(held, used)) checker_.spoil(on, bytes_of(held, used).data, used.range.size());
        }
      }
    }
    if (jobs.size() > 1) checker_.uses.expect_apart(std::move(all));
  }

  /// Overlapping accesses get one mapping, so that their pointers compare as they do without checking.
  void open_pages(const buffer_claim& held, const use_label& who) {
    storage& data = held.buffer->data;
    if (held.range.empty()) return;
    const std::byte* const device = data.kind() == placement::mapped ? nullptr : data.home(side::device).data();
    checker_.pages.open(&held,
                        {bytes_of(held, held.accesses.front()).data, held.range.size(), held.exclusive, who},
                        device == nullptr ? nullptr : device + held.range.begin);
  }

  checking_backend& checker_;
};

}  // namespace

void start_checking(scheduler& runtime, checking_backend& checker) {
  runtime.observers.add(std::make_unique<check_observer>(checker));
  runtime.copies.before_copies = [](const buffer_claim* held) {
    const job_group* const group = per_thread<checked_thread>().enqueueing;
    if (held != nullptr) return checking_backend::copy_for(*label_of(*held));
    if (group != nullptr) checking_backend::copy_for(describe(*group));
  };
}

void note_touch_in_body(const void* data, std::size_t bytes, bool writes, std::source_location where) {
  const checked_thread& self = per_thread<checked_thread>();
  const running_body& in = self.on_device.group != nullptr ? self.on_device : self.on_host;
  if (in.group == nullptr) return;
  if (graph_capture* const capture = current_capture()) {
    capture->steps.emplace_back([=](stream_slot&) {
      note_touch_in_body(data, bytes, writes, where);
      return true;
    });
    return;
  }
  const memory_use use{data, bytes, writes,
                       std::make_shared<const std::string>(describe(*in.group) + " through check::touches at " +
                                                           to_text(where))};
  if (in.stream == nullptr) return in.checker->uses.open(in.group, use);
  in.checker->uses.enqueue(in.stream, use);
}

}  // namespace tasuki::detail
