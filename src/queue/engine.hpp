#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <string>

#include "memory/spare_windows.hpp"
#include "queue/admission.hpp"
#include "queue/completion.hpp"
#include "queue/dispatchers.hpp"
#include "queue/fault.hpp"
#include "queue/lane_pool.hpp"
#include "queue/memory_line.hpp"
#include "queue/room.hpp"
#include "queue/timers.hpp"
#include "queue/turnstile.hpp"
#include "queue/unseen_failures.hpp"
#include "queue/wake_line.hpp"

namespace tasuki::detail {

class checking_backend;

/// The parts of one runtime. Buffers and jobs share it, so it outlives the `runtime` object; its threads and
/// idle memory go with that.
class engine : public std::enable_shared_from_this<engine> {
 public:
  /// Checks the options, makes the streams and starts the threads. `device` replaces the backend that the
  /// options name. Throws `failure`.
  static std::shared_ptr<engine> start(const options& settings, std::unique_ptr<backend> device = nullptr);

  ~engine();

  /// Throws if no new call may begin.
  void check_open() const;
  /// Counts a new call, or throws as `check_open`.
  void admit(const thread_record& caller);
  /// For a job, in messages. Each thread takes numbers in runs, so they say nothing about order, and they wrap.
  std::uint32_t next_number(thread_record& caller) noexcept;

  /// As `shared_from_this`, without one count that all threads change. For whoever is counted in the
  /// admissions.
  [[nodiscard]] std::shared_ptr<engine> share() const noexcept { return shares_.take(); }

  /// Frees the memory of finished work and of spare staging.
  void reclaim();

  /// Ends every queued job that has not been entered, and any that is still on its way into the queue.
  void doom_queued_jobs(errc reason, std::vector<task_ptr> with_them = {});

  /// Call when the admissions have stopped.
  void stop();

  struct counters {
    counter succeeded_on_host, failed, cancelled, timed_out, leases, deadlocks, callback_errors;
    counter host_waits, nanoseconds_blocked;
    counter batches, batched_jobs, graph_replays, graph_captures, graph_fallbacks;
    traffic uploads, downloads;
  };

  const std::uint64_t number;  ///< Counts the runtimes of the process.
  const options settings;
  const std::unique_ptr<backend> device;
  checking_backend* const checker;  ///< The same object as `device`, or null unless checking.
  const device_info info;
  fault_state fault{*this};
  unseen_failures unseen{*this};
  std::atomic<errc> fate_of_queued{};
  admission admissions;
  counters counts;
  memory_line memory_waits{*this};
  heap memory;
  spare_windows spares;
  registry<tracked_buffer> buffers;
  room queue_room;
  lane_pool lanes{*this};
  turnstile download_turns{std::max(2U, process::cores() / 2)};
  wake_line wakes;
  timers timer{*this};
  completion completer{*this};
  dispatchers dispatch{*this};

  std::atomic<std::size_t> callbacks_waiting{0};
  mutex last_callback_error_guard;
  std::string last_callback_error;

 private:
  engine(const options& checked, std::unique_ptr<backend> backend_to_use);

  alignas(cache_line) std::atomic<bool> used_{false};
  shares<engine> shares_;  // empty once stopped
  alignas(cache_line) std::atomic<std::uint32_t> last_number_{0};
};

}  // namespace tasuki::detail
