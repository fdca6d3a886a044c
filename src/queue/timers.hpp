#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <set>
#include <utility>

#include "queue/task.hpp"

namespace tasuki::detail {

/// The thread that ends queued jobs which can no longer run: at their deadlines, or when the memory that they
/// wait for waits for them. It also sends off batches that have waited long enough. It runs no user code and
/// calls no driver, so neither can make it late. Thread-safe.
class timers {
 public:
  explicit timers(engine& owner) noexcept : engine_(owner) {}

  void start();
  void stop();

  /// These two do nothing for a job with no deadline. A job must be removed before it is destroyed.
  void add(task& job);
  void remove(task& job);

  /// `call` must be brief, and runs with no lock held.
  void call_at(time_point time, std::function<void()> call);
  /// From now on those calls are made at once.
  void call_early();

  /// Keeps an eye on the memory line until it is empty.
  void review_memory();

 private:
  void run();
  void expire_due();
  void call_due();
  void review_if_due();
  void wake_by(time_point time);

  engine& engine_;
  mutex guard_;
  std::set<std::pair<time_point, task*>> deadlines_;
  std::multimap<time_point, std::function<void()>> calls_;
  bool early_ = false;
  time_point next_review_ = never;
  clock::duration review_period_{};
  std::atomic<time_point> wake_at_{never};  // written under the guard
  std::atomic<bool> stopped_{false};
  bell changed_;
  service_thread thread_;
};

}  // namespace tasuki::detail
