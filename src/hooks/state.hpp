#pragma once

// What the hooks of all modules share with every copy of the library in the process. Modules of different
// builds meet through these types, so a change of their layout or meaning needs a new version in state.cpp.

#include <pthread.h>

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <vector>

namespace tasuki::detail::hooks {

enum class call_kind : std::uint8_t {
  work,           ///< It enqueues something, and gives only a status.
  blocking_copy,  ///< The same, and its caller counts on the data when it returns.
  other,          ///< It waits, asks, allocates or hints, so no work is lost if it fails.
};

/// Reads and clears the thread's last error. Each module's CUDA runtime has its own.
using error_reader = int (*)();

/// A body that is running, as the hooks on its thread see it. Statuses are `cudaError_t`, and a default stream
/// is `cudaStreamLegacy` or `cudaStreamPerThread`.
class body {
 public:
  /// A status means that the call must not be made, and is what its caller gets.
  virtual std::optional<int> before_default_stream(void* stream, call_kind kind) = 0;
  virtual void after_default_stream(void* /*stream*/) {}

  virtual void module_entered(error_reader /*of_the_module*/) {}
  virtual void call_failed(int /*status*/, call_kind /*kind*/, error_reader /*of_its_module*/) {}

  /// As `backend::leave_capture`.
  virtual bool leave_capture() { return true; }

  virtual void event_recorded() {}
  virtual void capture_begun(void* /*stream*/) {}
  virtual void capture_ended(void* /*stream*/) {}

 protected:
  ~body() = default;
};

/// Whoever has handles that a reset of the device would destroy.
class device_user {
 public:
  /// If that is its device, it stops using them for good. False if a thread of its own is still at them.
  virtual bool prepare_for_reset(int device) = 0;

  std::mutex preparing;  ///< Held during that call, and taken while the user is still listed.

 protected:
  ~device_user() = default;
};

struct process_state {
  pthread_key_t current_body{};

  // CUDA fails a synchronisation of the device during any capture. So each side counts itself and then looks at
  // the other: a capture gives way, and a synchronisation waits.
  std::atomic<int> captures{0};
  std::atomic<int> synchronisations{0};

  std::mutex resetting;  ///< Held throughout a reset, and to add a user.
  std::mutex guard;      ///< For the list alone, since one user's preparation may wait for another's end.
  std::vector<device_user*> users;
};

/// Set when this module is loaded, and never destroyed.
[[gnu::visibility("hidden")]] extern process_state* shared __asm__("tasuki_hooks_state");

inline body* current_body() noexcept { return static_cast<body*>(pthread_getspecific(shared->current_body)); }

/// Gives this thread's CUDA calls to a body for a scope, or with null to none.
class body_scope {
 public:
  explicit body_scope(body* running) noexcept : before_(current_body()), changed_(running != before_) {
    if (changed_) pthread_setspecific(shared->current_body, running);
  }
  body_scope(const body_scope&) = delete;
  body_scope& operator=(const body_scope&) = delete;
  ~body_scope() {
    if (changed_) pthread_setspecific(shared->current_body, before_);
  }

 private:
  body* before_;
  bool changed_;
};

}  // namespace tasuki::detail::hooks
