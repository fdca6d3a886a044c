#pragma once

#include <atomic>
#include <tasuki/detail/unique_function.hpp>
#include <tasuki/statistics.hpp>
#include <vector>

#include "base/failure.hpp"
#include "base/sync.hpp"
#include "order/mark.hpp"

namespace tasuki::detail {

class engine;

/// The loss of a runtime's device, which is for good. Thread-safe.
class fault_state {
 public:
  explicit fault_state(engine& owner) noexcept : engine_(owner) {}

  [[nodiscard]] bool lost() const noexcept { return lost_.load(); }

  /// Whether the loss struck work that ends there. What was known to have ended is spared, retired or not.
  [[nodiscard]] bool struck(mark position) const noexcept {
    return lost() && (!position || position.sequence() > done_before_[position.lane()]);
  }

  /// Only once lost.
  [[nodiscard]] failure cause() const { return {errc::device_lost, report_.reason}; }

  void check() const {
    if (lost()) throw cause();
  }

  /// The first call lists the jobs in flight and sets the flag. It may be made under any lock but a lane's or a
  /// task's, so the rest is left to `deal_with_loss`.
  void declare(const failure& why);
  void declare_if_fatal(const failure& why) {
    if (why.code == errc::device_lost) declare(why);
  }

  /// For the completion thread: once after a loss, ends queued jobs, wakes waiters and posts the handlers.
  void deal_with_loss();

  [[nodiscard]] health_report report() const { return lost() ? report_ : health_report{}; }
  void add_handler(unique_function<const health_report&> handler);
  void drop_handlers();

 private:
  void post_handlers();

  engine& engine_;
  std::atomic<bool> lost_{false};
  bool dealt_with_ = false;
  mutex guard_;
  health_report report_;  // this and the next are written once, before `lost_`
  std::vector<std::uint64_t> done_before_;
  std::vector<unique_function<const health_report&>> handlers_;
};

}  // namespace tasuki::detail
