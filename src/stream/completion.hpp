#pragma once

#include <cstdint>
#include <vector>

#include "stream/stream_pool.hpp"
#include "sync/process.hpp"

namespace tasuki::detail {

/// The thread that retires finished work by polling events. Host functions would cost five times a launch and
/// never run after a fault, and eager polling slows the threads that launch. So it polls lazily while nobody
/// waits, often where somebody has just begun to, and not at all when no work is in flight. Thread-safe.
class completion {
 public:
  /// How soon those who wait for the end of any work at all need to hear of it.
  enum class urgency : std::uint8_t { none, each_round, at_once };

  class listener {
   public:
    virtual urgency need_for_ends() = 0;
    /// Called once after the device is lost, with no lock held.
    virtual void deal_with_loss() = 0;

   protected:
    ~listener() = default;
  };

  completion(backend& device, device_health& health, stream_pool& streams, listener& told) noexcept
      : device_(device), health_(health), streams_(streams), requests_(streams.poller), listener_(told) {}

  void start();
  void stop();

  /// Has the thread ask whether the device still works, which with no work in flight nothing would show. The
  /// wait for that is short, so that the caller goes on while the driver is stuck.
  void probe_device();

 private:
  struct last_look {
    std::uint64_t recorded = 0;
    std::uint64_t retired = 0;
    std::uint64_t rounds_unretired = 0;
  };

  void run();
  bool look();
  void rest(bool wanted, std::uint64_t demands_seen);
  void answer_probes();
  bool poll_lazily();
  bool poll_wanted();
  bool has_work();

  backend& device_;
  device_health& health_;
  stream_pool& streams_;
  poll_requests& requests_;
  listener& listener_;

  atomic<bool> stopped_{false};
  atomic<std::uint64_t> probes_asked_{0};
  atomic<std::uint64_t> probes_answered_{0};
  event_count probed_;

  // The thread's own.
  std::vector<last_look> seen_;  // per stream, as of the last lazy round
  time_point next_round_;
  int quiet_rounds_ = 0;
  bool is_busy_ = false;  // the last lazy round found new work
  bool hurried_ = false;
  bool dealt_with_loss_ = false;

  service_thread thread_;
};

}  // namespace tasuki::detail
