#pragma once

#include <array>
#include <boost/intrusive/list.hpp>
#include <map>
#include <vector>

#include "memory/transfers.hpp"

namespace tasuki::detail {

/// Gives evictable buffers their device memory, and takes it from those that were used longest ago.
/// Thread-safe.
///
/// Memory comes and goes by *extent*: a few pages that one driver call maps. A job *holds* its extents until
/// its work has ended. One that finds them all there takes them at once. The others go one at a time, in order.
/// The *first* of them picks extents to leave, which nobody may take any more, and evicts each when it is no
/// longer held. So it waits only for work that is on the device, and for leases if nothing else is enough, and
/// nobody starves.
class pager {
 private:
  struct extent : boost::intrusive::list_base_hook<> {
    tracked_buffer* buffer;
    std::byte* data;
    std::size_t bytes;
    std::uint32_t holds = 0;
    std::uint32_t leases = 0;  // among the holds
    bool leaving = false;
  };

 public:
  pager(heap& memory, stream_pool& streams, transfers& copies) noexcept
      : heap_(memory), streams_(streams), copies_(copies) {}

  /// What one job holds.
  using holdings = std::vector<extent*>;

  /// A range of whole pages.
  struct run {
    tracked_buffer* buffer;
    std::byte* begin;
    std::byte* end;

    [[nodiscard]] std::size_t size() const noexcept { return static_cast<std::size_t>(end - begin); }
  };

  /// The pages that the claims need, in order and without overlaps.
  [[nodiscard]] std::vector<run> pages_of(claim_span claims) const;

  struct progress {
    enum class state : std::uint8_t {
      done,
      waits,      ///< For `copy` if that is set, and otherwise in `await`.
      too_large,  ///< Regions leave too little.
    };
    state now;
    fence copy{};
  };

  /// Holds all those pages or none, and leaves room for `more` bytes of regions. It may be repeated. After any
  /// outcome the caller may be first, until it leaves. Throws `failure`, and then no data is lost.
  progress take(waiter& needy, const std::vector<run>& wanted, std::size_t more, holdings& into);

  /// Makes what room it can for that many bytes of something else, waiting only for copies.
  void make_way_at_once(std::size_t bytes);

  /// Those of each line go before those of the next, but normal ones get one turn in nine.
  enum class line : std::uint8_t {
    regions,  ///< They need only room, and are also woken whenever the first has made some.
    urgent,
    normal,
  };

  /// It is woken when it should try again.
  void await(waiter& needy, line among);
  void leave(waiter& needy);
  void release(holdings& held);

  /// Says that these are held for as long as a thread likes, until `end_loan`. They must stay where they are.
  void lend(waiter& lease, const holdings& held);
  void end_loan(waiter& lease);
  [[nodiscard]] bool has_loans();

  // The rest of these are for the deadlock check.

  struct lent_extent {
    std::size_t bytes = 0;
    bool is_awaited = false;
    std::vector<waiter_ptr> leases;
  };
  struct loan_survey {
    waiter_ptr first;  ///< Null unless it sleeps.
    std::vector<lent_extent> lent;
  };
  [[nodiscard]] loan_survey survey_loans();
  [[nodiscard]] bool is_in_line(const waiter& asked);

  /// Has the first try again.
  void notice_room();
  [[nodiscard]] bool has_waiters() const noexcept { return first_.load() != nullptr; }

  /// For a buffer that is being destroyed.
  void forget(tracked_buffer& ended) noexcept;

  counter bytes_evicted;

 private:
  struct survey {
    holdings present;
    std::vector<run> missing;
    std::size_t missing_bytes = 0;
    holdings oversize;  // those of the present that have other pages too
  };
  using victim_list = std::vector<std::pair<buffer_ptr, extent*>>;

  survey look_for(const std::vector<run>& wanted) TASUKI_REQUIRES(guard_);
  void hold(const holdings& present) TASUKI_REQUIRES(guard_);
  bool pick_victims(const survey& own, std::size_t bytes, victim_list& idle) TASUKI_REQUIRES(guard_);
  void spare_victims() TASUKI_REQUIRES(guard_);
  void erase(extent& gone) TASUKI_REQUIRES(guard_);
  wait_list& of(line among) noexcept { return lines_[static_cast<std::size_t>(among)]; }
  waiter_ptr rouse_first() TASUKI_REQUIRES(guard_);
  fence evict(extent& victim);
  bool map(survey& found, bool others_can_leave, holdings& into);

  heap& heap_;
  stream_pool& streams_;
  transfers& copies_;

  mutex guard_;
  std::map<std::byte*, extent> extents_ TASUKI_GUARDED_BY(guard_);   // by their ends
  boost::intrusive::list<extent> by_use_ TASUKI_GUARDED_BY(guard_);  // the least recently used first
  std::vector<std::byte*> leaving_ TASUKI_GUARDED_BY(guard_);        // their ends; some may have gone
  atomic<waiter*> first_{nullptr};  // changed under the guard; it leaves before it goes
  bool first_sleeps_ TASUKI_GUARDED_BY(guard_) = false;
  bool has_news_ TASUKI_GUARDED_BY(guard_) = false;  // since the first last looked
  std::array<wait_list, 3> lines_;                   // added to and served under the guard
  std::map<waiter*, const holdings*> loans_ TASUKI_GUARDED_BY(guard_);
  unsigned turns_ TASUKI_GUARDED_BY(guard_) = 0;
};

}  // namespace tasuki::detail
