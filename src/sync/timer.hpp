#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <utility>

#include "sync/event_count.hpp"
#include "sync/locks.hpp"
#include "sync/process.hpp"

namespace tasuki::detail {

/// A thread that makes calls at given times, with no lock held. Each call delays the next. Thread-safe.
class timer {
 public:
  /// A call's time, and a number that orders those with the same.
  using key = std::pair<time_point, std::uint64_t>;

  void start(const std::string& thread_name);

  /// Drops the calls that are left.
  void stop();

  key call_at(time_point time, std::function<void()> call);

  /// Does nothing if the call has begun.
  void cancel(const key& unwanted);

  /// Makes all the present calls due. Their keys mean nothing afterwards.
  void hurry();

 private:
  using call_map = std::map<key, std::function<void()>>;

  void run();
  call_map::node_type take_due();
  void wake_by(time_point time) TASUKI_REQUIRES(guard_);

  mutex guard_;
  call_map calls_ TASUKI_GUARDED_BY(guard_);
  std::uint64_t last_number_ TASUKI_GUARDED_BY(guard_) = 0;
  atomic<time_point> wake_at_{never};  // written under the guard
  atomic<bool> stopped_{false};
  event_count changed_;
  service_thread thread_;
};

}  // namespace tasuki::detail
