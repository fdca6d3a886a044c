#pragma once

#include <functional>
#include <source_location>

#include "queue/task.hpp"

namespace tasuki::detail {

/// What a thread is blocked for.
struct wait {
  enum class goal : std::uint8_t {
    turn,      ///< For `subject`, its own call, to be able to run.
    room,      ///< For a place in the queue for `subject`.
    job_end,   ///< For `subject` to end.
    shutdown,  ///< For everything in the runtime to end.
  };

  engine& runtime;
  goal what;
  task* subject;
  bell& signal;
  /// Reads atomics and nothing else, since the deadlock check also calls it from other threads.
  std::function<bool()> ready;
  time_point deadline;
  std::source_location where;
  bool cancellable;  ///< Whether the caller had `pthread_cancel` enabled.
};

/// One wait of one thread: it polls for a while, and then sleeps.
class waiter {
 public:
  explicit waiter(const wait& for_what) noexcept;
  waiter(const waiter&) = delete;
  waiter& operator=(const waiter&) = delete;
  ~waiter();

  /// Polls `ready`, for something that another thread is about to do.
  bool spin();

  /// Polls the device through `poll`, if cores are free for that. Seeing an event for oneself is several
  /// microseconds quicker than being woken.
  bool spin_on_device(const std::function<bool()>& poll);

  /// False at the deadline. Throws `would_deadlock`, and `shut_down` if the process exits.
  bool sleep();

 private:
  [[nodiscard]] time_point end_of_spin() const noexcept;

  const wait& wait_;
  time_point started_;
};

/// Visits the threads that are asleep in a wait on this runtime, or on any if it is null.
void for_each_sleeper(const engine* runtime,
                      const std::function<void(const thread_record&, const wait&)>& visit);

/// The calls of `launch`, `lease` and `make_buffer` that threads are asleep in.
std::vector<task_ptr> blocked_calls(const engine& runtime);

/// Has the sleepers look at their conditions again.
void wake_sleepers(const engine* runtime);

}  // namespace tasuki::detail
