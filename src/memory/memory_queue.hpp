#pragma once

#include <array>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "memory/memory_needs.hpp"

namespace tasuki::detail {

/// Gets calls the memory that they need, and keeps those that must wait for it in order, with groups taking
/// turns. Thread-safe. No step looks at more waiters than it wakes.
class memory_queue {
 public:
  /// `reclaim` frees the memory of work that has finished.
  memory_queue(heap& memory, std::function<void()> reclaim) noexcept
      : heap_(memory), reclaim_(std::move(reclaim)) {}

  enum class manner : std::uint8_t {
    in_turn,
    urgent,    ///< It passes those that wait, if they are still sure to fit. If not, it waits its turn.
    any_time,  ///< Others may be waiting for it, so its end may be just what the first in the queue needs.
  };

  /// A waiter's place, which it keeps from one attempt to the next.
  class ticket {
   public:
    [[nodiscard]] bool is_waiting() const noexcept { return number() != 0; }
    /// Those further back in the line have higher numbers.
    [[nodiscard]] std::uint64_t number() const noexcept { return number_.load(); }

   private:
    friend memory_queue;
    atomic<std::uint64_t> number_{0};
  };

  [[nodiscard]] bool empty() const noexcept { return empty_.load(); }
  [[nodiscard]] bool has_waiters(side which);

  /// Throws `out_of_memory` if waiting would not help. After `later` the waiter is in the queue, until a later
  /// call succeeds or it leaves, and it is woken when it should try again. It must let go of `needs` meanwhile,
  /// or it could be keeping the very bytes that it waits for. After `crowded` it is to evict and try again.
  heap::outlook provide(waiter& needy, ticket& place, const memory_needs& needs, manner how);

  /// Allocates a buffer's memory on one side, if that leaves `left_alone` bytes free. It never waits.
  bool provide_if_plentiful(storage& data, side where, std::size_t left_alone);

  void leave(ticket& place);

  /// Wakes those that would now succeed, or fail for good.
  void serve();

  struct need {
    side which;
    heap::forecast forecast;  ///< For all of its staging, shared or not.
    std::vector<staging_key> staging;
  };

  [[nodiscard]] std::optional<need> need_of(const ticket& place);

  /// The figures, or nothing if it is not in the queue.
  [[nodiscard]] std::string shortage_of(const ticket& place);

 private:
  struct entry {
    waiter_ptr needy;
    side which;
    bool waits_its_turn;
    region_list homes{};  // valid, because a waiter leaves before it lets go of its buffers
    std::vector<staging_key> staging{};
    std::size_t other_bytes = 0;  // of staging or pages
    std::size_t missing_other_bytes = 0;
    // As of its last attempt. It is woken whenever they may have shrunk.
    std::vector<staging_key> missing{};
    std::size_t needed = 0;
    std::size_t needed_alone = 0;  // if nobody shares staging with it
  };

  using by_size = std::set<std::pair<std::size_t, std::uint64_t>>;

  /// The tickets of one side.
  struct line {
    std::set<std::uint64_t> all;
    std::set<std::pair<group_id, std::uint64_t>> by_group;
    std::set<std::uint64_t> asleep;
    by_size may_pass;          // those asleep that need not wait their turn, by `needed`
    by_size by_needed_alone;   // those asleep
    std::size_t promised = 0;  // what the others are about to take
  };

  line& line_of(side which) noexcept TASUKI_REQUIRES(guard_) { return lines_[static_cast<std::size_t>(which)]; }
  heap::outlook attempt(const ticket& place, const region_list& wanted, manner how);
  std::uint64_t next_number(side which, group_id group) TASUKI_REQUIRES(guard_);
  void join(entry joining, ticket& place, const memory_needs& needs);
  void tell_of(const memory_needs& provided);
  void erase(std::uint64_t number) TASUKI_REQUIRES(guard_);
  bool unlist_sleeper(std::uint64_t number, const entry& sleeper) TASUKI_REQUIRES(guard_);
  void wake(std::uint64_t number) TASUKI_REQUIRES(guard_);
  void serve(side which) TASUKI_REQUIRES(guard_);

  heap& heap_;
  std::function<void()> reclaim_;
  atomic<bool> empty_{true};
  mutex guard_;
  std::map<std::uint64_t, entry> entries_ TASUKI_GUARDED_BY(guard_);
  std::array<line, 2> lines_ TASUKI_GUARDED_BY(guard_);
  std::set<std::pair<staging_key, std::uint64_t>> sleepers_by_missing_ TASUKI_GUARDED_BY(guard_);
  std::uint64_t tickets_ TASUKI_GUARDED_BY(guard_) = 0;
};

}  // namespace tasuki::detail
