#pragma once

#include <memory>

#include "memory/pager.hpp"
#include "sched/dispatchers.hpp"
#include "sched/observer.hpp"
#include "sched/thread_record.hpp"
#include "sched/unseen_failures.hpp"
#include "stream/turnstile.hpp"
#include "sync/queue_limit.hpp"
#include "sync/timer.hpp"

namespace tasuki::detail {

/// The parts that one runtime's tasks pass through, wired to each other. Buffers and jobs share it, so it
/// outlives the `runtime` object. What it needs from the layers above are its pure virtual functions.
class scheduler : public buffer_owner, public std::enable_shared_from_this<scheduler> {
 public:
  scheduler(const scheduler&) = delete;
  scheduler& operator=(const scheduler&) = delete;

  /// Throws if no new call may begin.
  void check_open() const;

  /// Counts a new call in the gate, or throws as `check_open`.
  void admit(const thread_record& caller);

  /// For a job, in messages. Each thread takes numbers in runs, so they say nothing about order, and they wrap.
  std::uint32_t next_number(thread_record& caller) noexcept;

  /// As `shared_from_this`, without one count that all threads change. For whoever is counted in the gate.
  [[nodiscard]] std::shared_ptr<scheduler> share() const noexcept { return shares_.take(); }

  /// Frees the memory of finished work and of spare staging.
  void reclaim();

  /// For users' code that must run when the last reference to something goes, which can be on any thread and
  /// under any lock. It runs on a worker, or here once the runtime has stopped, and not at all after `fork` or
  /// `exit`. The caller has a share.
  void clean_up(unique_function<> work) noexcept;

  /// Destroys users' objects with the device current.
  void destroy_on_device(std::vector<std::shared_ptr<void>>& objects) const;

  void buffer_ended(tracked_buffer& ended) noexcept override;

  /// For a thread that holds something and is about to sleep. Throws `would_deadlock`. True if it must be asked
  /// again now and then. `end_deadlock_watch` follows, however the sleep ends.
  virtual bool check_for_deadlock(const wait& in) = 0;
  virtual void end_deadlock_watch() noexcept = 0;

  /// A task has begun to wait for memory, which might be waiting for a queued job that needs it too.
  virtual void watch_memory_waits() = 0;

  struct counters {
    counter succeeded, failed, cancelled, timed_out, leases, deadlocks;
    counter host_waits, nanoseconds_blocked;
    counter batches, batched_jobs, graph_replays, graph_captures, graph_fallbacks;
  };

  const std::uint64_t number;  ///< Counts the runtimes of the process.
  const unsigned cores = process::cores();
  const options settings;
  const std::unique_ptr<backend> device;
  const device_info info;
  observer_list observers;
  device_health health;
  atomic<errc> fate_of_queued{errc{}};
  drain_gate gate;
  counters counts;

  timer deadlines;  ///< It only expires jobs, so no body, callback or driver call makes it late.
  timer chores;

  heap memory;
  memory_queue memory_waits;
  spare_staging spares;
  registry<tracked_buffer> buffers;

  queue_limit room;
  registry<task> queued_jobs;  ///< Those that have room. It keeps a reference to each.
  stream_pool streams;
  transfers copies;
  pager pages;
  turnstile download_turns;

  dispatchers dispatch;
  workers host_work;
  unseen_failures unseen;

 protected:
  /// The options have been checked.
  scheduler(const options& checked, std::unique_ptr<backend> backend_to_use);
  ~scheduler() = default;

  void start_threads();

  /// Call when the gate has stopped. It also frees idle memory.
  void stop_threads();

  virtual void on_first_call() = 0;
  /// As for `device_health`.
  virtual std::vector<std::string> give_up_device() = 0;
  virtual void announce_loss() = 0;

 private:
  alignas(cache_line) atomic<bool> used_{false};
  shares<scheduler> shares_;  // empty once stopped
  alignas(cache_line) atomic<std::uint32_t> last_number_{0};
};

/// Shares an object with a member `runtime`, and has `clean_up` destroy it.
template <class T>
std::shared_ptr<T> share_with_clean_up(T* made) {
  return {made, [](T* unused) {
            if (process::forked()) return;
            const std::shared_ptr<scheduler> runtime = unused->runtime;
            runtime->clean_up({std::in_place, [last = std::unique_ptr<T>(unused)]() mutable { last.reset(); }});
          }};
}

}  // namespace tasuki::detail
