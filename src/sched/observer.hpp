#pragma once

#include <boost/smart_ptr/intrusive_ptr.hpp>
#include <span>
#include <vector>

#include "memory/tracked_buffer.hpp"

namespace tasuki::detail {

class job_group;
class stream_slot;
class task;
struct wait;

using task_ptr = boost::intrusive_ptr<task>;
using task_span = std::span<const task_ptr>;

/// Hears of the steps of tasks, on the thread that takes them. Tracing, checking and the link to
/// tasuki-race are observers.
class observer {
 public:
  observer() = default;
  observer(const observer&) = delete;
  observer& operator=(const observer&) = delete;
  virtual ~observer() = default;

  /// For a user's buffer. A mirrored one has no addresses on the device until its first job.
  virtual void buffer_made(tracked_buffer& /*made*/) {}
  /// For any buffer or token.
  virtual void buffer_ends(const tracked_buffer& /*ending*/) {}

  /// Before it has a place in the order.
  virtual void call_begins(task& /*call*/) {}

  /// Before their copies and waits.
  virtual void enqueue_begins(job_group& /*group*/, task_span /*jobs*/) {}

  /// Around a body, or with no stream a host function.
  virtual void body_begins(job_group& /*group*/, task_span /*jobs*/, const stream_slot* /*on*/) {}
  virtual void body_ended(job_group& /*group*/, task_span /*jobs*/, const stream_slot* /*on*/) {}

  virtual void device_work_ended(task& /*job*/) {}

  virtual void host_turn_begins(task& /*user*/) {}
  /// Before anything is written back.
  virtual void host_turn_ends(const buffer_claim& /*held*/) {}

  /// For `lease_on`, whose copies and waits are on that stream.
  virtual void device_turn_begins(task& /*lease*/, const stream_slot& /*on*/) {}

  /// For either side's.
  virtual void turn_ends(task& /*user*/, const buffer_claim& /*held*/) {}

  /// May change where users' code on the host is to reach this memory.
  virtual void redirect(const buffer_claim& /*held*/, view* /*memory*/) {}

  virtual void thread_waited(const wait& /*in*/, time_point /*began*/) {}
};

/// Empty by default. It is filled before the first call.
class observer_list {
 public:
  void add(std::unique_ptr<observer> added) { all_.push_back(std::move(added)); }

  template <class Event, class... Arguments>
  // NOLINTNEXTLINE(cppcoreguidelines-missing-std-forward): each observer gets them
  void tell(Event event, Arguments&&... arguments) const {
    if (all_.empty()) [[likely]]
      return;
    for (const auto& each : all_) ((*each).*event)(arguments...);
  }

 private:
  std::vector<std::unique_ptr<observer>> all_;
};

}  // namespace tasuki::detail
