#pragma once

#include <functional>
#include <source_location>

#include "base/function_ref.hpp"
#include "sched/task.hpp"

namespace tasuki::detail {

/// What a thread is blocked for.
struct wait {
  enum class goal : std::uint8_t {
    turn,      ///< For `subject`, its own call, to be able to run.
    room,      ///< For a place in the queue for `subject`.
    job_end,   ///< For `subject` to end.
    shutdown,  ///< For everything in the runtime to end.
    handling,  ///< For the thread that has `subject` in hand, which waits for nobody.
  };

  scheduler& runtime;
  goal what;
  task* subject;
  event_count& signal;
  /// Reads atomics and nothing else, since the deadlock check also calls it from other threads.
  function_ref<bool> ready;
  time_point deadline;
  std::source_location where;
  bool cancellable;  ///< Whether the caller had `pthread_cancel` enabled.
};

/// What a wait does before it sleeps, in this order. All polling together lasts up to `options::spin`.
struct wait_approach {
  /// Polled if cores are free for that, and true ends the wait. Seeing an event for oneself is several
  /// microseconds quicker than being woken.
  function_ref<bool> poll_device{};
  /// Sees to it that `signal` will be notified.
  function_ref<> ask_for_wake{};
  /// Whether to poll `ready`, for something that another thread is about to do.
  bool is_imminent = false;
};

/// The one way in which a call blocks its thread. False at the deadline. Throws `would_deadlock`, and
/// `shut_down` if the process exits.
bool block(const wait& in, const wait_approach& approach = {});

/// Throws `unsupported` in the function of `interrupt_waits_by`, which could be waiting for its own caller.
void refuse_within_a_wait();

/// Visits the threads that are asleep in a wait on this runtime, or on any if it is null.
void for_each_sleeper(const scheduler* runtime,
                      const std::function<void(const thread_record&, const wait&)>& visit);

/// The calls of `launch`, `lease` and `make_buffer` that threads are asleep in.
std::vector<task_ptr> blocked_calls(const scheduler& runtime);

/// Has the sleepers look at their conditions again.
void wake_sleepers(const scheduler* runtime);

/// Has every sleeper of the process check for a deadlock again.
void alert_sleepers();

}  // namespace tasuki::detail
