#pragma once

#include <atomic>
#include <cstddef>
#include <list>

#include "queue/task.hpp"

namespace tasuki::detail {

/// The limit on queued jobs, the line of callers that wait at it, and the list of the jobs that fill it.
/// Thread-safe.
class room {
 public:
  explicit room(std::size_t capacity) noexcept : capacity_(capacity) {}

  [[nodiscard]] std::size_t capacity() const noexcept { return capacity_; }
  [[nodiscard]] bool has_line() const noexcept { return has_line_.load(); }

  /// Never passes a caller that waits.
  [[nodiscard]] bool try_take();

  /// The task's `resumed` is set when it has been given a place.
  void join_line(task& waiting);
  /// Gives back the place, if one came in the meantime.
  void leave_line(task& waiting);

  /// Frees a place but wakes nobody. Call `serve` after a batch of them: waking one caller per job would cost
  /// more than the job.
  void give_back() noexcept { --used_; }
  void serve();

  /// The jobs that have a place. Each holds a reference to itself while it is here.
  registry<task> jobs;

 private:
  bool take_if_free() noexcept;

  const std::size_t capacity_;
  alignas(cache_line) std::atomic<std::size_t> used_{0};
  std::atomic<bool> has_line_{false};
  mutex guard_;
  std::list<task_ptr> line_;
};

}  // namespace tasuki::detail
