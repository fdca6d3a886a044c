#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/block_cache.hpp"
#include "base/registry.hpp"

namespace tasuki::detail {

class engine;
class lane;
struct wait;

/// Which of a runtime's lanes threads have made their own. It is apart from the lanes so that a thread which
/// ends can give its lane up without keeping the runtime alive, and so without ever calling the driver.
struct lane_titles {
  explicit lane_titles(std::size_t lanes) : owned(lanes) {}

  std::vector<std::atomic<bool>> owned;
  std::atomic<std::size_t> count{0};
  std::atomic<bool> expired{false};
};

/// What a replay must do in the body's stead. False means "capture again".
using replay_steps = std::vector<std::function<bool(lane&)>>;

/// A graph's capture in progress.
struct graph_capture {
  std::span<const void* const> handles;  ///< Of its key.
  replay_steps steps{};
};

/// What the library knows of a thread that has called it.
class thread_record final : public counted, public registered {
 public:
  /// With no `role` it goes by the thread's name.
  explicit thread_record(const char* role);

  /// Only a thread that others can be waiting for can be part of a deadlock.
  [[nodiscard]] bool holds_something() const noexcept { return leases.load() != 0 || serving != nullptr; }

  [[nodiscard]] bool in_body() const noexcept { return body_lane != nullptr; }

  const std::size_t number;  ///< Never reused, unlike `tid`.
  const pid_t tid;
  const std::string name;

  std::atomic<std::size_t> leases{0};  ///< Taken here and not detached.

  /// Its calls in progress, which `exit` gives a moment to leave the driver. Only the thread itself writes
  /// this.
  std::atomic<std::uint64_t> calls_begun{0};
  std::atomic<std::uint64_t> calls_ended{0};

  /// The number of the runtime that it keeps alive as a worker, or 0.
  std::atomic<std::uint64_t> keeps_alive{0};

  // Written only by the thread itself. The deadlock check reads them while it is asleep.
  const engine* serving = nullptr;  ///< Whose host job, callback or callable's destructor it is running.
  bool is_worker = false;
  lane* body_lane = nullptr;  ///< Set while it runs a body.
  bool cancelled = false;     ///< It is unwinding from a `pthread_cancel` that struck in a wait.

  graph_capture* capturing = nullptr;

  struct title {
    std::shared_ptr<lane_titles> titles;
    std::size_t lane;
  };
  std::vector<title> own_lanes;
  block_cache spare_tasks;

  struct number_run {
    std::uint64_t of_runtime = 0;
    std::uint32_t last = 0;
    std::uint32_t left = 0;
  };
  number_run job_numbers;

  mutex guard;
  const wait* asleep_in = nullptr;  ///< Guarded, and valid only under the guard.

 private:
  ~thread_record() override;
};

using thread_ptr = boost::intrusive_ptr<thread_record>;

/// The role counts only in a thread's first call.
thread_record& this_thread(const char* role = nullptr);
registry<thread_record>& all_threads();

}  // namespace tasuki::detail
