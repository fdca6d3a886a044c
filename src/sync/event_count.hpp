#pragma once

#include <cstdint>

#include "base/scope_exit.hpp"
#include "sync/system.hpp"

namespace tasuki::detail {

/// Wakes threads that wait for a condition held in atomics: change the atomics, then notify. With nobody asleep
/// that is one load. No wake-up is lost, because the sleeper counts itself before it looks at the condition,
/// and both sides are sequentially consistent.
class event_count {
 public:
  /// Gives `ready()` at the end. Signals do not end the wait. `cancellable` is as for `futex_wait`.
  template <class Ready>
  bool wait_until(time_point deadline, Ready ready, bool cancellable = false) {
    ++sleepers_;
    const scope_exit awake([this] { --sleepers_; });
    for (;;) {
      const std::uint32_t seen = wakes_.load();
      if (ready()) return true;
      if (deadline != never && clock::now() >= deadline) return false;
      futex_wait(wakes_, seen, deadline, cancellable);
    }
  }

  void notify_all() noexcept { notify(INT32_MAX); }
  void notify_one() noexcept { notify(1); }

  /// The notifications that found a sleeper. It wraps.
  [[nodiscard]] std::uint32_t wakes() const noexcept { return wakes_.load(); }

 private:
  void notify(int threads) noexcept {
    if (sleepers_.load() == 0) return;
    ++wakes_;
    futex_wake(wakes_, threads);
  }

  atomic<std::uint32_t> wakes_{0};
  atomic<std::uint32_t> sleepers_{0};
};

}  // namespace tasuki::detail
