#pragma once

#include <functional>
#include <string>
#include <tasuki/statistics.hpp>
#include <utility>
#include <vector>

#include "base/failure.hpp"
#include "sync/locks.hpp"

namespace tasuki::detail {

/// Whether a runtime has lost its device, which is for good. Thread-safe.
class device_health {
 public:
  /// `give_up` is called just before the flag is set, and names the jobs in flight. `announce` is called after.
  device_health(std::function<std::vector<std::string>()> give_up, std::function<void()> announce) noexcept
      : give_up_(std::move(give_up)), announce_(std::move(announce)) {}

  [[nodiscard]] bool lost() const noexcept { return lost_.load(); }

  /// Only once lost.
  [[nodiscard]] failure cause() const { return {errc::device_lost, report_.reason}; }

  void check() const {
    if (lost()) [[unlikely]]
      throw cause();
  }

  /// Only the first call counts. It may be made under any lock but a stream slot's or a task's.
  void declare(const failure& why) {
    const lock_guard lock(declaring_);
    if (lost()) return;
    report_ = {.ok = false, .reason = why.text, .jobs_in_flight = give_up_()};
    lost_ = true;
    announce_();
  }

  void declare_if_fatal(const failure& why) {
    if (why.code == errc::device_lost) declare(why);
  }

  [[nodiscard]] health_report report() const { return lost() ? report_ : health_report{}; }

 private:
  atomic<bool> lost_{false};
  mutex declaring_;
  health_report report_;  // written once, before `lost_`
  std::function<std::vector<std::string>()> give_up_;
  std::function<void()> announce_;
};

}  // namespace tasuki::detail
