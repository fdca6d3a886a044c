#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "base/process.hpp"
#include "base/sync.hpp"
#include "order/mark.hpp"

namespace tasuki::detail {

class engine;

/// The thread that retires finished work by polling events. Host functions would cost five times a launch and
/// never run after a fault, and eager polling slows the threads that launch. So it polls lazily while nobody
/// waits, often where somebody has just begun to, and not at all when no work is in flight. Thread-safe.
class completion {
 public:
  explicit completion(engine& owner) noexcept : engine_(owner) {}

  void start();
  void stop();

  [[nodiscard]] bool asleep() const noexcept { return pace_.load() == pace::asleep; }
  [[nodiscard]] std::uint32_t times_woken() const noexcept { return changed_.rings(); }

  /// Call after taking a lane.
  void notice_work() noexcept {
    if (asleep()) [[unlikely]]
      changed_.ring_one();
  }

  /// Somebody waits for this mark.
  void want(mark position) noexcept;
  /// Somebody waits for whatever finishes next.
  void hurry() noexcept;
  void hurry_for_room() noexcept;

  /// Has the thread ask whether the device still works, which with no work in flight nothing would show. The
  /// wait for that is short, so that the caller goes on while the driver is stuck.
  void probe_device();

 private:
  enum class pace : std::uint8_t { quick, lazy, asleep };
  struct last_look {
    std::uint64_t recorded = 0;
    std::uint64_t retired = 0;
    std::uint64_t rounds_unretired = 0;
  };

  void demand() noexcept;
  void run();
  void answer_probes();
  bool poll_lazily();
  bool poll_wanted();
  bool has_work();

  engine& engine_;
  alignas(cache_line) std::atomic<pace> pace_{pace::quick};
  alignas(cache_line) std::atomic<time_point> last_demand_{};
  std::atomic<bool> wants_all_{false};
  std::atomic<bool> stopped_{false};
  std::atomic<std::uint64_t> probes_asked_{0};
  std::atomic<std::uint64_t> probes_answered_{0};
  bell probed_;
  bell changed_;
  std::vector<last_look> seen_;  // per lane, as of the last lazy round
  service_thread thread_;
};

}  // namespace tasuki::detail
