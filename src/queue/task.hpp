#pragma once

#include <atomic>
#include <bit>
#include <cstdint>
#include <memory>
#include <stop_token>
#include <string>
#include <tasuki/detail/call.hpp>
#include <vector>

#include "base/short_array.hpp"
#include "queue/buffer_releases.hpp"
#include "queue/task_control.hpp"
#include "queue/thread_record.hpp"
#include "queue/tracked_buffer.hpp"

namespace tasuki::detail {

class lane;
class stall_line;
class task;
using task_ptr = boost::intrusive_ptr<task>;

/// Those from `submit` on go through the work queue. A `batch` is no call: it carries batched jobs to a stream.
enum class verb : std::uint8_t { launch, lease, make_buffer, submit, on_host, lease_then, batch };

/// What can keep a task from its next step.
enum class obstacle_kind : std::uint8_t {
  none,
  room,         ///< The work queue is full.
  memory,       ///< Bytes that dropped buffers have yet to give back.
  claims,       ///< Earlier calls on its buffers.
  predecessor,  ///< A job from `.after` is not enqueued, or has not ended.
  device,       ///< Earlier work or a copy has not finished.
  full_lane,    ///< The lane that a launch belongs on is at its limit.
  no_lane,      ///< No lane can be borrowed.
  batch,        ///< A batched job is ready, and has not left with a batch.
  worker,       ///< A host job is ready, and no worker has taken it.
};

/// A task's claim on one buffer, with what it keeps alive there. Other threads read the members declared here
/// under the task's guard.
struct hold : claim {
  hold(party* by, buffer_ptr on, use* first) noexcept : buffer(std::move(on)) {
    owner = by;
    target = &buffer->order;
    uses = {first, 1};
    exclusive = first->mode != access_mode::read;
  }

  buffer_ptr buffer;                ///< Null once let go.
  std::vector<window_ptr> staging;  ///< In the order of their ranges.
  std::uint32_t leases = 0;         ///< Handles that the user has.
  std::uint32_t attached = 0;       ///< Those of them that are not detached.
};

/// What a task of the verb `batch` carries.
struct batch_load {
  enum class role : std::uint8_t {
    open,       ///< Takes whatever else is ready when it comes to be launched.
    full,       ///< Left because it reached the kind's largest size.
    following,  ///< Its jobs follow work that is still on the device.
    launched,   ///< Its jobs come from `launch`, and one of their callers takes it to that thread's lane.
  };

  std::shared_ptr<batcher> kind;
  role what;
  std::vector<task_ptr> jobs;
};

/// One call of a verb, from its arguments to its end. A `job` is a reference to one. A new member that owns
/// something needs a place in `owns_only_buffers`.
class task final : public party, public registered {
 public:
  /// Up to this many accesses need no memory besides the task's own.
  static constexpr std::size_t few = buffer_releases::places;

  /// Throws `invalid_argument` for a handle that is empty or another runtime's.
  task(const call& request, verb called, thread_record& calling_thread, std::uint32_t number);
  /// A plain launch with room for `few` holds. It has none yet.
  task(const call& request, thread_record& calling_thread, std::uint32_t number) noexcept;

  static void* operator new(std::size_t bytes) { return this_thread().spare_tasks.take(bytes); }
  static void operator delete(void* block) noexcept { this_thread().spare_tasks.keep(block); }

  [[nodiscard]] bool is_queued() const noexcept { return kind >= verb::submit; }
  [[nodiscard]] side runs_on() const noexcept {
    return kind == verb::launch || kind == verb::submit || kind == verb::batch ? side::device : side::host;
  }

  /// For the thread that ends it, before it leaves the admissions.
  void keep_runtime();

  /// Destroys a task that nobody else has a reference to.
  static void discard(task_ptr last, buffer_releases& buffers) noexcept;

  // Fixed at the start.
  engine* const runtime;
  /// First, because what follows may need the engine to the last. While a launch is counted in the admissions
  /// the runtime cannot go, and most are destroyed before they leave, so a launch takes its share only if it
  /// lives on.
  std::shared_ptr<engine> kept_runtime;
  thread_record* const caller;  ///< Valid during the call, and for a lease as long as the task.
  thread_ptr kept_caller;
  const std::uint32_t id;
  std::string name;
  const char* const shown_as;  ///< As in `call`.
  const std::source_location where;
  const time_point created;  ///< By the coarse clock.
  const time_point deadline;
  const std::uintptr_t stalls_for;
  const verb kind;
  const priority level;
  const bool droppable;
  const bool when_ready;
  const bool may_wait;
  const bool plain;            ///< A launch whose options are `is_plain`.
  short_array<use, few> uses;  ///< In the order of the holds, then by range.
  /// One per buffer. They are in the order of locking, except after `launch_at_once`.
  short_array<hold, few> holds;

  task_control control;

  // The driver's own.
  bool placed = false;
  bool has_memory;
  bool copies_started;
  bool settled = false;  ///< None of its buffers needs a copy, or has one under way.
  lane* taken_lane = nullptr;
  stall_line* stalled_in = nullptr;
  std::uint64_t memory_ticket = UINT64_MAX;  ///< Its place in the memory line, whose lock guards it.
  time_point entered_at;                     ///< Only while tracing.

  struct on_stop {
    task* stopped;
    void operator()() const noexcept;
  };
  std::unique_ptr<std::stop_callback<on_stop>> stop;

  /// Only for queued tasks. A callable with a destructor is destroyed by whoever first moves `disposal` on.
  owned_body body;
  std::shared_ptr<batcher> batch;  ///< A batched job's kind. Its end clears this, under the guard.
  std::unique_ptr<batch_load> load;
  enum class disposal_state : std::uint8_t { done, due, running };
  std::atomic<disposal_state> disposal{disposal_state::done};

  std::atomic<bool> keeps_room{false};  ///< It has finished, and leaves the queue when its disposal begins.

  /// Its handles, of which there will be a first, and one more until it fails. Whoever takes this to zero has a
  /// failure that nobody can ask about.
  std::atomic<std::uint32_t> askers{2};
  std::atomic<bool> error_read{false};

  /// Rung for every change that a thread can be waiting for.
  bell changed;
  std::atomic<bool> resumed{false};  ///< The obstacle that its calling thread waits at has gone.
  std::atomic<bool> awaits_memory{false};
  std::atomic<obstacle_kind> last_obstacle{obstacle_kind::none};  ///< This and the next are for messages.
  std::atomic<mark> last_event{};
  // These two are stored with a release that pairs with any load, and under the guard once there is a handle.
  std::atomic<mark> position{};  ///< The end of its work on the device, once that is enqueued.
  std::atomic<bool> finished{false};
  std::atomic<const thread_record*> runner{nullptr};  ///< Who is running its host function or destructor.

  /// Guards the rest. It is taken before a resource's lock and after a lane's.
  spin_lock guard;
  bool awaited = false;  ///< Somebody wants to know of its end promptly.
  std::vector<task_ptr> after;
  std::vector<task_ptr> followers;  ///< To resume when it is enqueued or ends.
  std::vector<unique_function<std::error_code>> callbacks;
  failure_ptr outcome;  ///< Null for success. Free to read once `finished`.

 private:
  task(const call& request, verb called, thread_record& calling_thread, std::uint32_t number,
       bool is_plain_launch, std::size_t accesses);
  ~task() override = default;

  [[nodiscard]] bool owns_only_buffers() const noexcept;
  void add_sorted_holds(std::span<const flat_access> accesses);
  void apply_options(const call_options& options);
};

/// No name, no stop token, and none of the options that bear on where or when a job runs.
inline bool is_plain(const call_options& options) {
  // One branch in place of six.
  return (options.after.size() | options.name.size() | options.stalls_for |
          static_cast<std::size_t>(options.priority != priority::normal) |
          static_cast<std::size_t>(options.when_ready) |
          static_cast<std::size_t>(options.stop.stop_possible())) == 0;
}

inline use use_of(const flat_access& given, std::uint32_t argument) {
  const buffer_ref& part = *given.buffer;
  return {{part.offset(), part.offset() + part.bytes()}, given.mode, effect::none, argument};
}

inline std::error_code status_of(const task& ended) {
  return ended.outcome ? make_error_code(ended.outcome->code) : std::error_code();
}

/// Tasks that are doomed while they are parked stay on the list. Calling this before each addition sweeps them
/// out often enough to bound it, at a constant cost per task.
template <class List>
void sweep_doomed(List& parked) {
  if (parked.size() < 64 || !std::has_single_bit(parked.size())) return;
  const auto is_doomed = [](const task_ptr& each) { return each->control.is_doomed(); };
  if (static_cast<std::size_t>(std::ranges::count_if(parked, is_doomed)) >= parked.size() / 2) {
    erase_if(parked, is_doomed);
  }
}

}  // namespace tasuki::detail
