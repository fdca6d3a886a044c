#pragma once

#include <boost/intrusive/list.hpp>
#include <cstddef>
#include <string>

#include "stream/owned_streams.hpp"
#include "sync/block_cache.hpp"
#include "sync/registry.hpp"

namespace tasuki::detail {

class stream_slot;
class workers;
struct wait;

/// What the library knows of a thread that has called it.
class thread_record final : public counted, public registered {
 public:
  /// With no `role` it goes by the thread's name.
  explicit thread_record(const char* role);

  /// Only a thread that others can be waiting for can be part of a deadlock.
  [[nodiscard]] bool holds_something() const noexcept { return has_leases() || serving != nullptr; }
  [[nodiscard]] bool has_leases() const noexcept { return has_leases_.load(); }
  [[nodiscard]] bool in_body() const noexcept { return body_slot != nullptr; }

  /// The calls whose leases were taken here and are not all ended or detached. Any thread may end them.
  void add_lease(registered& lease) noexcept;
  void remove_lease(registered& lease) noexcept;

  template <class Task>
  [[nodiscard]] std::vector<boost::intrusive_ptr<Task>> leases() {
    std::vector<boost::intrusive_ptr<Task>> found;
    const lock_guard lock(leases_guard_);
    for (registered& each : leases_) found.emplace_back(static_cast<Task*>(&each));
    return found;
  }

  const std::size_t number;  ///< Never reused, unlike `tid`.
  const int tid;
  const std::string name;

  /// Its calls in progress, which `exit` gives a moment to leave the driver. Only the thread itself writes
  /// these.
  atomic<std::uint64_t> calls_begun{0};
  atomic<std::uint64_t> calls_ended{0};

  /// The number of the runtime that it keeps alive as a worker, or 0.
  atomic<std::uint64_t> keeps_alive{0};

  // Written only by the thread itself. The deadlock check reads the first two while it is asleep.
  const workers* serving = nullptr;  ///< Whose host job, callback or callable's destructor it is running.
  bool is_worker = false;
  stream_slot* body_slot = nullptr;   ///< Set while it runs a body.
  bool cancelled = false;             ///< It is unwinding from a `pthread_cancel` that struck in a wait.
  bool checks_for_interrupt = false;  ///< It is in the function given to `interrupt_waits_by`.
  owned_streams streams;
  block_cache spare_tasks;

  struct number_run {
    std::uint64_t of_runtime = 0;
    std::uint32_t last = 0;
    std::uint32_t left = 0;
  };
  number_run job_numbers;

  mutex guard;
  const wait* asleep_in TASUKI_GUARDED_BY(guard) = nullptr;  ///< Valid only under the guard.

 private:
  ~thread_record() override;

  spin_lock leases_guard_;
  boost::intrusive::list<registered> leases_ TASUKI_GUARDED_BY(leases_guard_);
  atomic<bool> has_leases_{false};
};

using thread_ptr = boost::intrusive_ptr<thread_record>;

[[gnu::cold, gnu::noinline]] thread_record& record_this_thread(const char* role);

/// The role counts only in a thread's first call.
inline thread_record& this_thread(const char* role = nullptr) {
  thread_record* const known = per_thread<thread_record*>();
  return known != nullptr ? *known : record_this_thread(role);
}

registry<thread_record>& all_threads();

/// Lasts while a thread of the application may be in the driver on the library's behalf.
class call_scope {
 public:
  call_scope() : self(this_thread()) { step(self.calls_begun); }
  call_scope(const call_scope&) = delete;
  call_scope& operator=(const call_scope&) = delete;
  ~call_scope() { step(self.calls_ended); }

  const no_cancellation uncancellable;
  thread_record& self;
};

}  // namespace tasuki::detail
