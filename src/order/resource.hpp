#pragma once

// Who may use a buffer next. There are two levels:
//
//  1. On the host, each buffer has a queue of claims, granted in order like a fair reader-writer lock. A lease
//     holds its claim until it ends; a device job only until its work is enqueued.
//  2. On the device, a job leaves a fence behind, and whoever is granted next follows that fence: a stream by
//     an event, the host by waiting.
//
// Since a fence exists only for work that is already enqueued, the GPU never waits for the host.

#include <boost/intrusive/list.hpp>
#include <cstdint>
#include <optional>
#include <span>
#include <tasuki/detail/buffer_ref.hpp>
#include <vector>

#include "base/byte_range.hpp"
#include "order/failure_map.hpp"
#include "order/fence.hpp"
#include "sync/wait_list.hpp"

namespace tasuki::detail {

class resource;

/// What an access does to the failure marks of its range when its claim ends.
enum class effect : std::uint8_t { none, mark, clear };

/// One access of a call.
struct buffer_access {
  byte_range range;
  access_mode mode = access_mode::read;
  effect outcome = effect::none;
  std::uint32_t argument = 0;  ///< Its place among the call's accesses.
};

/// One call's place in one buffer's queue, for all its accesses to that buffer.
struct claim : boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::normal_link>> {
  waiter* owner = nullptr;
  resource* target = nullptr;
  std::span<buffer_access> accesses;
  atomic<std::uint32_t>* ungranted = nullptr;  ///< Counts the owner's claims that wait.
  bool exclusive = false;
  bool granted = false;   ///< Guarded by the resource.
  failure_ptr inherited;  ///< Set at the grant, if an access needs data that a failure has marked.
};

/// How a claim ends.
struct ending {
  bool used = false;    ///< It followed every fence that it had to, so an exclusive claim replaces them.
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

  /// Gives one call's claims their places, all at one instant, so that two calls are in the same order on
  /// every buffer that they share. All callers must sort their claims alike, since that is the order of
  /// locking.
  ///
  /// After `waiting`, the owner is woken when the last is granted. `refused` happens only if `may_wait` is
  /// false, and leaves no trace.
  template <class Claim>
  static placed place(std::span<Claim> claims, bool may_wait) noexcept TASUKI_UNANALYSED {
    std::uint32_t waiting = 0;
    for (claim& each : claims) {
      each.target->guard_.lock();
      waiting += each.target->admits(each.exclusive) ? 0U : 1U;
    }
    const bool refused = waiting != 0 && !may_wait;
    if (waiting != 0) [[unlikely]]
      *claims.front().ungranted = waiting;
    for (claim& each : claims) {
      if (!refused) each.target->append(each);
      each.target->guard_.unlock();
    }
    if (refused) return placed::refused;
    return waiting == 0 ? placed::granted : placed::waiting;
  }

  /// Ends a claim, granted or not, and adds the owners that this unblocks to `ready`. The accesses' outcomes
  /// take effect at the claim's own place in the order.
  void release(claim& ended, const ending& how, wake_set& ready);

  /// Unmarks a range, after every claim that is placed now.
  void clear_failures(byte_range range);

  // The next three are for the holder of a granted claim. They need no lock: only a claim that conflicts with
  // it can change what they read.

  /// Adds the device work that it must follow.
  void add_predecessors(const claim& granted, fence_set& into) const TASUKI_UNANALYSED {
    into.add(last_write_);
    if (granted.exclusive) into.add(reads_);
  }

  /// Whether all of that is on this stream, and so needs no wait from it.
  [[nodiscard]] bool is_behind(const claim& granted, std::size_t slot) const noexcept TASUKI_UNANALYSED {
    const auto is_there = [slot](fence each) { return each.slot() == slot || !each; };
    return is_there(last_write_) && (!granted.exclusive || std::ranges::all_of(reads_, is_there));
  }

  [[nodiscard]] fence last_write() const noexcept TASUKI_UNANALYSED { return last_write_; }

  struct entry {
    waiter_ptr owner;  // keeps `place` valid
    const claim* place;
    bool granted;
  };

  struct snapshot {  // NOLINT(bugprone-exception-escape): as fence_set
    std::vector<entry> queue;
    fence last_write;
    fence_set reads;
    failure_ptr failed;
    std::optional<entry> first_waiting;  ///< Even if `queue` is cut off before it.
  };

  [[nodiscard]] snapshot inspect(std::size_t max_entries = SIZE_MAX);
  [[nodiscard]] bool is_granted(const claim& asked);
  [[nodiscard]] bool has_waiters();

 private:
  using claim_list = boost::intrusive::list<claim, boost::intrusive::constant_time_size<false>>;
  struct deferral;

  [[nodiscard]] bool is_free_for(bool exclusive) const noexcept TASUKI_REQUIRES(guard_) {
    return !writer_ && (!exclusive || readers_ == 0);
  }
  [[nodiscard]] bool admits(bool exclusive) const noexcept TASUKI_REQUIRES(guard_) {
    return next_ == queue_.end() && is_free_for(exclusive);
  }

  void append(claim& added) noexcept TASUKI_REQUIRES(guard_);
  void grant(claim& granted) noexcept TASUKI_REQUIRES(guard_);
  void end_turn(const claim& granted, const ending& how) TASUKI_REQUIRES(guard_);
  void grant_waiting(wake_set& ready) TASUKI_REQUIRES(guard_);
  void apply_outcomes(claim& ended, const failure_ptr& cause) TASUKI_REQUIRES(guard_);
  void defer(const claim_list::iterator& before, byte_range range, const failure_ptr& cause)
      TASUKI_REQUIRES(guard_);
  void merge_deferrals_at(const claim_list::iterator& later) TASUKI_REQUIRES(guard_);

  spin_lock guard_;
  claim_list queue_ TASUKI_GUARDED_BY(guard_);  // the granted claims, then those that wait
  claim_list::iterator next_ TASUKI_GUARDED_BY(guard_) = queue_.end();  // the first that waits
  std::uint32_t readers_ TASUKI_GUARDED_BY(guard_) = 0;
  bool writer_ TASUKI_GUARDED_BY(guard_) = false;
  fence last_write_ TASUKI_GUARDED_BY(guard_);
  fence_set reads_ TASUKI_GUARDED_BY(guard_);  // since the last write
  failure_map failures_ TASUKI_GUARDED_BY(guard_);
};

}  // namespace tasuki::detail
