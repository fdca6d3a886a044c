#pragma once

#include <atomic>
#include <cstdint>
#include <tasuki/error.hpp>

namespace tasuki::detail {

/// Settles two races for a task, in one word.
///
///  1. At most one thread drives it at a time, and only the driver touches its progress or ends it. A task
///     starts out driven by its caller; one that runs on the caller's thread stays so.
///  2. It is entered or it is doomed, never both. Whoever dooms a task that nobody drives becomes its driver.
class task_control {
 public:
  enum class doomed : std::uint8_t { too_late, left_to_driver, yours_to_end };

  doomed doom(errc reason) noexcept {
    std::uint32_t seen = word_.load();
    do {
      if ((seen & ~driven) != 0) return doomed::too_late;
    } while (!word_.compare_exchange_weak(seen, driven | static_cast<std::uint32_t>(reason) << reason_shift));
    return seen == driven ? doomed::left_to_driver : doomed::yours_to_end;
  }

  /// False if it was doomed meanwhile, and so is another thread's to end.
  [[nodiscard]] bool begin_driving() noexcept { return change(0, driven); }
  /// These two are false if it was doomed meanwhile. The caller then still drives it, and must end it.
  [[nodiscard]] bool stop_driving() noexcept { return change(driven, 0); }
  [[nodiscard]] bool enter() noexcept { return change(driven, driven | entered); }

  /// For a launch that has never waited and has no stop token, which nobody has a way to doom.
  void enter_unopposed() noexcept { word_.store(driven | entered, std::memory_order_relaxed); }

  [[nodiscard]] bool was_entered() const noexcept { return (word_.load() & entered) != 0; }
  [[nodiscard]] bool is_doomed() const noexcept { return reason() != errc{}; }
  [[nodiscard]] errc reason() const noexcept { return static_cast<errc>(word_.load() >> reason_shift); }

 private:
  static constexpr std::uint32_t driven = 1;
  static constexpr std::uint32_t entered = 2;
  static constexpr unsigned reason_shift = 2;

  bool change(std::uint32_t from, std::uint32_t to) noexcept { return word_.compare_exchange_strong(from, to); }

  std::atomic<std::uint32_t> word_{driven};
};

}  // namespace tasuki::detail
