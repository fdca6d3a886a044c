#pragma once

// Who may use which bytes of a buffer next. There are two levels:
//
//  1. On the host, each buffer has a queue of claims. One is granted when it conflicts with no earlier one,
//     granted or not, so nobody starves. A lease holds its claim until it ends; a device job only until its
//     work is enqueued.
//  2. On the device, a job leaves a fence on its bytes, and whoever is granted them next follows that fence: a
//     stream by an event, the host by waiting.
//
// Since a fence exists only for work that is already enqueued, the GPU never waits for the host.

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "order/claim_queue.hpp"
#include "order/failure_map.hpp"
#include "order/fence_map.hpp"

namespace tasuki::detail {

/// How a claim ends.
struct ending {
  bool used = false;    ///< It followed every fence that it had to, so its writes replace them.
  fence left{};         ///< Where its work on the device ends, if it has any.
  failure_ptr cause{};  ///< For the accesses whose outcome is `effect::mark`.
};

/// The order on one buffer. Thread-safe.
class resource {
 public:
  resource() = default;
  resource(const resource&) = delete;
  resource& operator=(const resource&) = delete;
  ~resource() = default;

  enum class placed : std::uint8_t { granted, waiting, refused };

  /// Gives claims their places, all at one instant, so that two calls are in the same order on
  /// every buffer that they share. All callers must sort their claims alike by buffer, since that is the order
  /// of locking.
  ///
  /// Those that wait are counted in their owner, which is woken when the last is granted. `refused` happens
  /// only if `may_wait` is false, and leaves no trace.
  template <class Claim>
  // NOLINTNEXTLINE(bugprone-exception-escape): only if the heap fails
  static placed place(std::span<Claim> claims, bool may_wait) noexcept TASUKI_UNANALYSED {
    bool waits = false;
    for (std::size_t i = 0; i != claims.size(); ++i) {
      claim& each = claims[i];
      if (i == 0 || static_cast<claim&>(claims[i - 1]).target != each.target) each.target->guard_.lock();
      each.blocker = each.target->queue_.blocker_of_new(each);
      if (each.blocker == nullptr) [[likely]]
        continue;
      ++*each.ungranted;
      waits = true;
    }
    const bool refused = waits && !may_wait;
    for (std::size_t i = 0; i != claims.size(); ++i) {
      claim& each = claims[i];
      if (refused) [[unlikely]] {
        each.blocker = nullptr;
      } else {
        each.target->append(each);
      }
      if (i + 1 == claims.size() || static_cast<claim&>(claims[i + 1]).target != each.target)
        each.target->guard_.unlock();
    }
    if (refused) return placed::refused;
    return waits ? placed::waiting : placed::granted;
  }

  /// Ends a claim, granted or not, and adds the owners that this unblocks to `ready`. The accesses' outcomes
  /// take effect at the claim's own place in the order.
  void release(claim& ended, const ending& how, wake_set& ready);

  /// Unmarks a range, after every claim that is placed now.
  void clear_failures(byte_range range);

  // The next three are for the holder of a granted claim.

  /// Adds the device work that it must follow.
  void add_predecessors(const claim& granted, fence_set& into, done_test is_done);

  /// Adds only the work that writes its range. True if each byte has the same.
  bool add_writes(const claim& granted, fence_set& into, done_test is_done);

  /// Whether all that it must follow is on this stream, and so needs no wait from it.
  [[nodiscard]] bool is_behind(const claim& granted, std::size_t slot, done_test is_done) TASUKI_UNANALYSED {
    if (!needs_no_lock(granted)) [[unlikely]]
      return is_behind_parts(granted, slot, is_done);
    const auto is_there = [slot](fence each) { return each.slot() == slot || !each; };
    return is_there(last_write_) && (!granted.exclusive || std::ranges::all_of(reads_, is_there));
  }

  // The rest is for those who look on.

  struct entry {
    waiter_ptr owner;  // keeps `held` valid
    const claim* held;
    bool granted;
  };

  struct standing {
    bool inherits_failure;
    std::uint64_t place;
    std::optional<entry> blocker;  ///< None for a claim that is granted, or not in the queue.
  };

  struct activity {  // NOLINT(bugprone-exception-escape): as fence_set
    fence_set writes;
    fence_set reads;
    std::pair<byte_range, failure_ptr> first_marked;
  };

  [[nodiscard]] standing standing_of(const claim& asked);
  [[nodiscard]] std::vector<entry> list(const claim_queue::filter& wanted = {});
  [[nodiscard]] activity inspect(done_test is_done);
  [[nodiscard]] bool has_waiters();

 private:
  /// What claims that are not whole have left, since the last whole write.
  struct part_fences {
    fence_map writes;
    fence_map reads;
  };

  /// True if only a claim that conflicts with this one could change what it must follow.
  [[nodiscard]] bool needs_no_lock(const claim& granted) const noexcept {
    return granted.whole && !has_parts_.load();
  }
  bool is_behind_parts(const claim& granted, std::size_t slot, done_test is_done);
  void add_whole_fences(const claim& granted, fence_set& into) const TASUKI_UNANALYSED;
  void forget_parts() noexcept TASUKI_REQUIRES(guard_);

  void append(claim& added) TASUKI_REQUIRES(guard_);
  void note_earlier(claim& granted) TASUKI_REQUIRES(guard_);
  void inherit_marks(claim& granted) TASUKI_REQUIRES(guard_);
  void end_turn(const claim& granted, const ending& how) TASUKI_REQUIRES(guard_);
  void end_turn_on_parts(const claim& granted, fence left) TASUKI_REQUIRES(guard_);
  void pass_on(claim& ended, claim* whole_before, wake_set& ready) TASUKI_REQUIRES(guard_);
  void apply_outcomes(const claim& ended, const failure_ptr& cause) TASUKI_REQUIRES(guard_);
  void settle_marks(byte_range range) TASUKI_REQUIRES(guard_);

  spin_lock guard_;
  atomic<bool> has_parts_{false};  // changed under the guard, with `parts_`
  std::uint32_t waiting_ TASUKI_GUARDED_BY(guard_) = 0;
  std::uint64_t last_place_ TASUKI_GUARDED_BY(guard_) = 0;
  fence last_write_ TASUKI_GUARDED_BY(guard_);  // of a whole claim
  failure_map failures_ TASUKI_GUARDED_BY(guard_);
  claim_queue queue_ TASUKI_GUARDED_BY(guard_);
  fence_set reads_ TASUKI_GUARDED_BY(guard_);  // of whole claims since then
  std::unique_ptr<part_fences> parts_ TASUKI_GUARDED_BY(guard_);
};

}  // namespace tasuki::detail
