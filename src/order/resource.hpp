#pragma once

// Who may use a buffer next. There are two levels:
//
//  1. On the host, each buffer has a queue of claims, granted in order like a fair reader-writer lock. A lease
//     holds its claim until it ends; a device job only until its work is enqueued.
//  2. On the device, a job leaves a mark behind, and whoever is granted next follows that mark: a stream by an
//     event, the host by waiting.
//
// Since a mark exists only for work that is already enqueued, the GPU never waits for the host.

#include <atomic>
#include <boost/container/small_vector.hpp>
#include <boost/intrusive/list.hpp>
#include <cstdint>
#include <mutex>
#include <optional>
#include <span>
#include <tasuki/detail/buffer_ref.hpp>

#include "base/byte_range.hpp"
#include "base/counted.hpp"
#include "base/sync.hpp"
#include "order/failure_map.hpp"
#include "order/mark.hpp"

namespace tasuki::detail {

class resource;

/// Whoever makes claims.
class party : public counted {
 public:
  /// Counts one obstacle away. True for the caller that removes the last.
  bool unblock() noexcept { return --blockers == 0; }

  std::atomic<std::uint32_t> blockers{0};
};

using ready_parties = boost::container::small_vector<boost::intrusive_ptr<party>, 4>;

/// What a use does to the failure marks of its range when its claim ends.
enum class effect : std::uint8_t { none, mark, clear };

/// One access of a call.
struct use {
  byte_range range;
  access_mode mode = access_mode::read;
  effect outcome = effect::none;
  std::uint32_t argument = 0;  ///< Its place among the call's accesses.
};

/// One party's place in one buffer's queue, for all its uses of that buffer.
struct claim : boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::normal_link>> {
  party* owner = nullptr;
  resource* target = nullptr;
  std::span<use> uses;
  bool exclusive = false;
  bool granted = false;   ///< Guarded by the resource.
  failure_ptr inherited;  ///< Set at the grant, if a use needs data that a failure has marked.
};

/// How a claim ends.
struct ending {
  bool used = false;    ///< It followed every mark that it had to, so an exclusive claim replaces them.
  mark left{};          ///< Where its work on the device ends, if it has any.
  failure_ptr cause{};  ///< For the uses whose outcome is `effect::mark`.
};

/// The order on one buffer. Thread-safe.
class resource {
 public:
  resource() = default;
  resource(const resource&) = delete;
  resource& operator=(const resource&) = delete;
  ~resource() = default;

  enum class placed : std::uint8_t { granted, waiting, refused };

  /// Gives one party's claims their places, all at one instant, so that two calls are in the same order on
  /// every buffer that they share. The claims must be sorted by target, which is the order of locking.
  ///
  /// After `waiting` the party has a blocker for each claim not granted, and one more for the caller to remove
  /// when it is ready to be resumed. `refused` happens only if `may_wait` is false, and leaves no trace.
  template <class Claims>
  static placed place(Claims& claims, bool may_wait) noexcept {
    std::uint32_t waiting = 0;
    for (claim& each : claims) {
      each.target->guard_.lock();
      waiting += each.target->admits(each.exclusive) ? 0U : 1U;
    }
    const bool refused = waiting != 0 && !may_wait;
    if (waiting != 0 && may_wait) claims.front().owner->blockers = waiting + 1;
    for (claim& each : claims) {
      if (!refused) each.target->append(each, waiting == 0 || each.target->admits(each.exclusive));
      each.target->guard_.unlock();
    }
    if (refused) return placed::refused;
    return waiting == 0 ? placed::granted : placed::waiting;
  }

  /// `place` in two steps, for claims in any order. This locks the buffer if that takes no wait, and if a claim
  /// would be granted now with no failure to inherit. A party reserves all its buffers before it takes a place.
  [[nodiscard]] bool try_reserve(bool exclusive) noexcept {
    if (!guard_.try_lock()) [[unlikely]]
      return false;
    if (admits(exclusive) && failures_.empty()) [[likely]]
      return true;
    guard_.unlock();
    return false;
  }
  void place_reserved(claim& added) noexcept;
  void cancel_reservation() noexcept { guard_.unlock(); }

  /// Ends a claim, granted or not, and adds the parties that this unblocks to `ready`. The uses' outcomes take
  /// effect at the claim's own place in the order.
  void release(claim& ended, const ending& how, ready_parties& ready);

  /// The same for one that was reserved, once its work is enqueued. No failure can have come to the buffer that
  /// its outcomes would change.
  void release_reserved(claim& ended, mark left, ready_parties& ready);

  /// Unmarks a range, after every claim that is placed now.
  void clear_failures(byte_range range);

  /// Adds the device work that the holder of a granted claim must follow. This needs no lock: only a claim that
  /// conflicts with it can change what it reads.
  void add_predecessors(const claim& granted, mark_set& into) const {
    into.add(last_write_);
    if (granted.exclusive) into.add(reads_);
  }
  /// Whether all of that is on this lane, and so needs no wait from it.
  [[nodiscard]] bool is_behind(const claim& granted, std::size_t lane) const noexcept {
    const auto is_there = [lane](mark each) { return each.lane() == lane || !each; };
    return is_there(last_write_) && (!granted.exclusive || std::ranges::all_of(reads_, is_there));
  }
  [[nodiscard]] mark last_write() const noexcept { return last_write_; }

  struct entry {
    boost::intrusive_ptr<party> owner;  // keeps `place` valid
    const claim* place;
    bool granted;
  };
  struct snapshot {  // NOLINT(bugprone-exception-escape): as mark_set
    std::vector<entry> queue;
    mark last_write;
    mark_set reads;
    failure_ptr failed;
    std::optional<entry> first_waiting;  ///< Even if `queue` is cut off before it.
  };
  [[nodiscard]] snapshot inspect(std::size_t max_entries = SIZE_MAX);

  [[nodiscard]] bool is_granted(const claim& asked);

 private:
  using claim_list = boost::intrusive::list<claim, boost::intrusive::constant_time_size<false>>;
  struct note;

  [[nodiscard]] bool is_free_for(bool exclusive) const noexcept {
    return !writer_ && (!exclusive || readers_ == 0);
  }
  [[nodiscard]] bool admits(bool exclusive) const noexcept {
    return next_ == queue_.end() && is_free_for(exclusive);
  }
  void append(claim& added, bool admitted) noexcept;
  void count_granted(claim& granted) noexcept;
  void grant(claim& granted) noexcept;
  void end_turn(const claim& granted, bool used, mark left);
  void remove(claim& ended, ready_parties& ready);
  void grant_waiting(ready_parties& ready);
  void apply_outcomes(claim& ended, const failure_ptr& cause);
  void apply(const use& done, const failure_ptr& cause);
  void leave_note(const claim_list::iterator& before, const use& done, const failure_ptr& cause);

  spin_lock guard_;
  claim_list queue_;                          // the granted claims, then those that wait
  claim_list::iterator next_ = queue_.end();  // the first that waits
  std::uint32_t readers_ = 0;
  bool writer_ = false;
  mark last_write_;
  mark_set reads_;  // since the last write
  failure_map failures_;
};

}  // namespace tasuki::detail
