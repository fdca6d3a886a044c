#pragma once

#include <functional>

#include "sync/system.hpp"

namespace tasuki::detail {

/// Offers the core to other threads, unless that has lately cost this thread a whole time slice. It does where
/// they compute rather than wait, and then sleeping is quicker, since a thread that is woken goes first.
bool yield_if_wise(time_point now) noexcept;

/// Whether another thread took the core at this one's last offer.
bool core_is_shared() noexcept;

/// Polls `ready` until `end`, or until it is better to sleep. After the first few microseconds, or at once if
/// it shares its core, it offers that to other threads between looks, since the thread that it waits for may
/// need one.
template <class Ready>
bool spin_until(time_point end, Ready ready) {
  const int looks_before_yielding = core_is_shared() ? 1 : 32;
  constexpr int pauses_per_look = 4;
  for (int looks = 0;; ++looks) {
    if (ready()) return true;
    const time_point now = clock::now();
    if (now >= end) return false;
    if (looks < looks_before_yielding) {
      for (int i = 0; i != pauses_per_look; ++i) relax_cpu();
    } else if (!yield_if_wise(now)) {
      return false;
    }
  }
}

/// For what another thread is about to do and wakes nobody for. Yielding is not enough to let that thread run
/// if its priority is lower, so this naps between spins.
template <class Ready>
void poll_until(Ready ready) {
  constexpr std::chrono::microseconds spin(200);
  constexpr std::chrono::microseconds nap(50);
  while (!ready() && !spin_until(clock::now() + spin, std::ref(ready))) sleep_for(nap);
}

}  // namespace tasuki::detail
