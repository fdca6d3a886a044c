#pragma once

#include <cstdint>
#include <tasuki/error.hpp>

#include "sync/system.hpp"

namespace tasuki::detail {

/// A task's state, in one word. Thread-safe.
///
/// At most one thread *owns* a task at a time, and only that one advances or ends it. A task starts out owned
/// by its caller, and one that runs on the caller's thread stays so.
///
///     from     by         to
///     owned    release    parked, or ready if it was woken meanwhile
///     parked   wake       ready: it goes into a ready queue
///     parked   acquire    owned: a batch has taken it
///     ready    acquire    owned
///     owned    start      started: its body runs, or its lease is granted
///     owned    abort      aborted; the owner ends it
///     parked   abort      aborted, and owned by whoever aborted it
///     ready    abort      the same
///     started  finish     finished
///     aborted  finish     finished
class task_state {
 public:
  /// Facts beside the state, which any thread may set or clear.
  enum class flag : std::uint16_t {
    awaited = 1U << 4U,       ///< Somebody wants to know of its end promptly.
    error_read = 1U << 5U,    ///< The application has seen its failure, or will.
    keeps_room = 1U << 6U,    ///< It has finished, and leaves the queue when its callable's disposal begins.
    disposal_due = 1U << 7U,  ///< Nobody has begun to destroy its callable, which has a destructor.
    has_callable = 1U << 8U,  ///< Nobody has finished doing that.
    provisional = 1U << 9U,   ///< See other_runtimes.hpp.
  };

  /// True if the task has become ready, and the caller must queue it.
  [[nodiscard]] bool wake() noexcept { return (word_.fetch_or(woken) & (owned | woken)) == 0; }
  [[nodiscard]] bool is_woken() const noexcept { return (word_.load() & woken) != 0; }

  /// For an owner that waits on its own thread.
  bool take_wake() noexcept { return (word_.fetch_and(~woken) & woken) != 0; }

  /// False if it was aborted, and so is another thread's to end.
  [[nodiscard]] bool acquire() noexcept {
    return (change_unless(owned, [](std::uint32_t seen) { return (seen | owned) & ~woken; }) & owned) == 0;
  }

  enum class released : std::uint8_t { parked, ready, aborted };

  /// After `aborted` the caller still owns it, and must end it. After `ready` the caller must queue it.
  [[nodiscard]] released release() noexcept {
    const std::uint32_t before = change_unless(reasons, [](std::uint32_t seen) { return seen & ~owned; });
    if ((before & reasons) != 0) return released::aborted;
    return (before & woken) != 0 ? released::ready : released::parked;
  }

  /// False if it was aborted.
  [[nodiscard]] bool start() noexcept {
    return (change_unless(reasons, [](std::uint32_t seen) { return seen | started; }) & reasons) == 0;
  }

  enum class aborted : std::uint8_t { too_late, left_to_owner, yours_to_end };

  aborted abort(errc why) noexcept {
    const std::uint32_t added = owned | static_cast<std::uint32_t>(why) << reason_shift;
    const std::uint32_t before =
        change_unless(started | reasons, [=](std::uint32_t seen) { return seen | added; });
    if ((before & (started | reasons)) != 0) return aborted::too_late;
    return (before & owned) != 0 ? aborted::left_to_owner : aborted::yours_to_end;
  }

  /// True if it was `awaited`.
  bool finish() noexcept { return (word_.fetch_or(finished) & bit(flag::awaited)) != 0; }

  [[nodiscard]] bool is_owned() const noexcept { return (word_.load() & owned) != 0; }
  [[nodiscard]] bool has_started() const noexcept { return (word_.load() & started) != 0; }
  [[nodiscard]] bool has_finished() const noexcept { return (word_.load() & finished) != 0; }
  [[nodiscard]] bool is_aborted() const noexcept { return (word_.load() & reasons) != 0; }
  [[nodiscard]] errc reason() const noexcept { return static_cast<errc>(word_.load() >> reason_shift); }

  [[nodiscard]] bool has(flag which) const noexcept { return (word_.load() & bit(which)) != 0; }
  void set(flag which) noexcept { word_.fetch_or(bit(which)); }
  /// True for the one caller that found it set.
  bool clear(flag which) noexcept { return has(which) && (word_.fetch_and(~bit(which)) & bit(which)) != 0; }

 private:
  static constexpr std::uint32_t owned = 1;
  static constexpr std::uint32_t woken = 2;
  static constexpr std::uint32_t started = 4;
  static constexpr std::uint32_t finished = 8;
  static constexpr unsigned reason_shift = 16;
  static constexpr std::uint32_t reasons = UINT32_MAX << reason_shift;

  static std::uint32_t bit(flag which) noexcept { return static_cast<std::uint32_t>(which); }

  /// Gives the word as it was before.
  template <class Change>
  std::uint32_t change_unless(std::uint32_t forbidding, Change change) noexcept {
    std::uint32_t seen = word_.load();
    while ((seen & forbidding) == 0 && !word_.compare_exchange_weak(seen, change(seen))) {
    }
    return seen;
  }

  atomic<std::uint32_t> word_{owned};
};

}  // namespace tasuki::detail
