#pragma once

// The life of the process: fork, exit, cancellation, and the threads that the library starts.

#include <pthread.h>

#include <functional>
#include <memory>
#include <string>

#include "sync/system.hpp"

namespace tasuki::detail {

namespace process {

extern atomic<bool> is_forked;
extern atomic<bool> is_exiting;

/// True in a child forked after the first runtime was made. Its locks may be held by threads that it lacks.
inline bool forked() noexcept { return is_forked.load(); }

/// True once `exit` has reached the library's handler. Pending work is abandoned from then on.
inline bool exiting() noexcept { return is_exiting.load(); }

/// Throws `shut_down`, for a call or wait that finds the process exiting.
[[noreturn]] void refuse_for_exit();

/// Installs the fork handler once, and an exit handler each time: `exit` runs handlers and static destructors
/// in reverse order, so only one registered after a static object was made can run before its destructor.
/// `wake_waiters` is called when `exiting()` turns true.
void watch(void (*wake_waiters)());

/// Held by a thread of the library while it runs users' code or calls the driver. `exit` waits up to a second
/// for these to end, and no new one begins: test it before going on.
class activity {
 public:
  activity() noexcept;
  activity(const activity&) = delete;
  activity& operator=(const activity&) = delete;
  ~activity();

  explicit operator bool() const noexcept { return allowed_; }

 private:
  bool allowed_;
};

/// For an object that cannot be destroyed because the process is exiting. It stays within reach, or
/// LeakSanitizer would fail any program whose last callback ends as it exits.
void abandon(const void* object) noexcept;

/// Whether a page of this process is there.
bool is_mapped(const void* address) noexcept;

/// The cores that this process may use, by its container and the affinities of this thread and the main one.
unsigned cores() noexcept;

/// The bytes that its container allows, or `SIZE_MAX`.
std::size_t memory_limit() noexcept;

/// These are of the calling thread.
int thread_id() noexcept;
std::string thread_name();

/// Has the system end this thread's short sleeps on time. By default it would triple the shortest.
void sharpen_timers() noexcept;

/// Calls this when the calling thread ends: after the application's thread-locals have been destroyed, and
/// again if it is set anew meanwhile. A thread has one such function.
void at_thread_exit(void (*run)()) noexcept;

}  // namespace process

/// Keeps `pthread_cancel` from acting inside the driver or a body.
class no_cancellation {
 public:
  no_cancellation() noexcept { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before_); }
  no_cancellation(const no_cancellation&) = delete;
  no_cancellation& operator=(const no_cancellation&) = delete;
  ~no_cancellation() { pthread_setcancelstate(before_, nullptr); }

  [[nodiscard]] bool was_enabled() const noexcept { return before_ == PTHREAD_CANCEL_ENABLE; }

 private:
  int before_ = PTHREAD_CANCEL_DISABLE;
};

/// A named thread that leaves the application's signals to the application's threads. Joins when destroyed.
class service_thread {
 public:
  service_thread() noexcept;
  service_thread(const std::string& name, std::function<void()> run);
  service_thread(service_thread&& other) noexcept;
  service_thread& operator=(service_thread&& other) noexcept;
  ~service_thread();

  explicit operator bool() const noexcept { return thread_ != nullptr; }
  void join() noexcept;
  void detach() noexcept;

 private:
  struct handle;
  std::unique_ptr<handle> thread_;
};

}  // namespace tasuki::detail
