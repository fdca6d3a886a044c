#pragma once

#include <algorithm>
#include <boost/intrusive/list.hpp>
#include <cstdint>
#include <optional>
#include <span>
#include <tasuki/detail/buffer_ref.hpp>

#include "base/byte_range.hpp"
#include "base/failure.hpp"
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

  [[nodiscard]] bool writes() const noexcept { return mode != access_mode::read; }
};

template <class Tag>
using claim_hook = boost::intrusive::list_base_hook<boost::intrusive::tag<Tag>,
                                                    boost::intrusive::link_mode<boost::intrusive::normal_link>>;
struct in_queue;
struct behind_blocker;

struct claim;

template <class Tag>
using claim_list = boost::intrusive::list<claim, boost::intrusive::base_hook<claim_hook<Tag>>,
                                          boost::intrusive::constant_time_size<false>>;

/// One call's place in one buffer's order, for a run of its accesses that overlap each other. So no two claims
/// of a call overlap.
struct claim : claim_hook<in_queue>, claim_hook<behind_blocker> {
  /// Takes in the next access of the run, which follows the others in memory and begins no earlier.
  void add(buffer_access& next, std::size_t buffer_bytes) noexcept {
    const bool covers_all = next.range.size() == buffer_bytes;
    const bool writes = next.writes() && (covers_all || !next.range.empty());
    if (accesses.empty()) [[likely]] {
      accesses = {&next, 1};
      range = next.range;
    } else {
      accesses = {accesses.data(), &next + 1};
      range.end = std::max(range.end, next.range.end);
    }
    if (writes && !exclusive) whole = false;
    if (covers_all && (writes || !exclusive)) whole = true;
    exclusive = exclusive || writes;
  }

  /// The bytes that it counts as covering.
  [[nodiscard]] byte_range extent() const noexcept { return whole ? all_bytes : range; }

  /// An empty slice of a buffer that is not empty.
  [[nodiscard]] bool is_void() const noexcept { return !whole && range.empty(); }

  waiter* owner = nullptr;
  resource* target = nullptr;
  atomic<std::uint32_t>* ungranted = nullptr;  ///< Counts the owner's claims that wait.
  std::span<buffer_access> accesses;
  byte_range range;        ///< All that they cover.
  bool exclusive = false;  ///< It writes some of that.
  bool whole = false;      ///< It reads the whole buffer and writes nothing, or it writes the whole buffer.

  // The resource guards the rest. A claim in the queue is granted if it has no blocker. Then its owner may read
  // `inherited` and `earlier`.
  bool looks_from_front = false;       ///< For its next blocker.
  std::uint64_t place = 0;             ///< Later claims have higher ones. It is set once.
  claim* blocker = nullptr;            ///< While it waits, one earlier claim that it conflicts with.
  claim_list<behind_blocker> blocked;  ///< Those whose blocker it is.
  /// For a part that was granted at once, the only fence that it must follow, if there is but one.
  std::optional<fence> earlier;
  failure_ptr inherited;  ///< Set at the grant, if an access needs data that a failure has marked.
};

/// Calls `visit(range, writes)` for what the claim counts as using. A token and an empty buffer have only whole
/// claims, which is how they count as one byte.
template <class Visit>
void for_each_use(const claim& user, Visit visit) {
  if (user.whole) return visit(all_bytes, user.exclusive);
  for (const buffer_access& each : user.accesses) visit(each.range, each.writes());
}

/// The one rule of the order: two uses conflict if their bytes overlap and one writes.
inline bool conflicts(const claim& other, byte_range range, bool writes) noexcept {
  bool found = false;
  for_each_use(other, [&](byte_range theirs, bool they_write) {
    found = found || (theirs.overlaps(range) && (writes || they_write));
  });
  return found;
}

}  // namespace tasuki::detail
