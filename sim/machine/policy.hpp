#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "machine/chance.hpp"
#include "machine/scheduler.hpp"

namespace sim {

/// One bit for each thread.
using thread_set = std::uint64_t;

constexpr thread_set only(thread_id thread) noexcept { return thread_set{1} << thread; }
constexpr thread_id first_of(thread_set threads) noexcept {
  return static_cast<thread_id>(std::countr_zero(threads));
}
constexpr thread_set rest_of(thread_set threads) noexcept { return threads & (threads - 1); }

/// Says when a thread is preempted, and which one runs next. The seed picks one of two ways:
///
///  - Random: any thread, for a run of random length. That finds races which need many switches.
///  - PCT (probabilistic concurrency testing): always the thread with the highest of random priorities, and
///    at a few random steps the running one drops to the lowest. That finds races which need one thread to
///    stand still for long.
class policy {
 public:
  void draw() noexcept {
    by_priority_ = percent(50);
    longest_run_ =
        by_priority_ ? one_of<std::size_t>({300, 1000, 3000}) : one_of<std::size_t>({8, 30, 100, 400});
    preemptions_left_ = by_priority_ ? between(1, 12) : SIZE_MAX;
    lowest_ = 0;
  }

  void add(thread_id thread) noexcept { priorities_[thread] = static_cast<std::int64_t>(between(1, 1 << 30)); }
  void demote(thread_id thread) noexcept { priorities_[thread] = --lowest_; }

  /// Even PCT preempts in the end, since a thread may poll without yielding.
  std::uint64_t steps_until_preemption() noexcept {
    constexpr std::uint64_t time_slice = 10'000;
    if (preemptions_left_ == 0) return time_slice;
    --preemptions_left_;
    return between(1, longest_run_);
  }

  /// Whether a thread that has become runnable takes over at once.
  [[nodiscard]] bool outranks(thread_id woken, thread_id running) const noexcept {
    return by_priority_ && priorities_[woken] > priorities_[running];
  }

  [[nodiscard]] thread_id choose(thread_set among) const noexcept {
    if (!by_priority_) return any_of(among);
    thread_id best = first_of(among);
    for (; among != 0; among = rest_of(among)) {
      if (priorities_[first_of(among)] > priorities_[best]) best = first_of(among);
    }
    return best;
  }

  static thread_id any_of(thread_set among) noexcept {
    for (std::size_t skip = below(static_cast<std::size_t>(std::popcount(among))); skip != 0; --skip)
      among = rest_of(among);
    return first_of(among);
  }

 private:
  bool by_priority_ = false;
  std::size_t longest_run_ = 0;
  std::size_t preemptions_left_ = 0;
  std::int64_t lowest_ = 0;
  std::array<std::int64_t, max_threads> priorities_{};
};

}  // namespace sim
