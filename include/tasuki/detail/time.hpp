#pragma once

#include <chrono>
#include <tasuki/detail/config.hpp>

namespace tasuki::detail {

/// Converts without overflow: anything beyond a century, such as `hours::max()`, means "no limit".
template <class Rep, class Period>
constexpr std::chrono::nanoseconds saturate(std::chrono::duration<Rep, Period> time) {
  const std::chrono::duration<double> seconds = time;
  if (seconds.count() <= 0) return std::chrono::nanoseconds::zero();
  if (seconds < std::chrono::years(100)) return std::chrono::ceil<std::chrono::nanoseconds>(time);
  return std::chrono::nanoseconds::max();
}

/// The time on the steady clock that lies `limit` from now.
TASUKI_EXPORT std::chrono::steady_clock::time_point deadline_after(std::chrono::nanoseconds limit) noexcept;

template <class Clock, class Duration>
std::chrono::steady_clock::time_point to_steady(std::chrono::time_point<Clock, Duration> time) {
  using exact = std::chrono::duration<double, std::nano>;
  return deadline_after(saturate(exact(time.time_since_epoch()) - exact(Clock::now().time_since_epoch())));
}

}  // namespace tasuki::detail
