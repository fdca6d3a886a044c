#pragma once

#include <algorithm>
#include <boost/intrusive/list.hpp>
#include <cstdint>
#include <span>
#include <tasuki/detail/buffer_ref.hpp>

#include "base/byte_range.hpp"
#include "base/failure.hpp"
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

  /// An empty slice of a buffer that is not empty.
  [[nodiscard]] bool is_void() const noexcept { return !whole && range.empty(); }

  waiter* owner = nullptr;
  resource* target = nullptr;
  atomic<std::uint32_t>* ungranted = nullptr;  ///< Counts the owner's claims that wait.
  std::span<buffer_access> accesses;
  byte_range range;        ///< All that they cover.
  bool exclusive = false;  ///< It writes some of that.
  bool whole = false;      ///< It reads the whole buffer and writes nothing, or it writes the whole buffer.

  // The resource guards the rest. Once the claim is granted, its owner may read `inherited`.
  bool granted = false;
  std::uint64_t place = 0;             ///< Later claims have higher ones. It is set once.
  claim* blocker = nullptr;            ///< While it waits, one earlier claim that it conflicts with.
  claim_list<behind_blocker> blocked;  ///< Those whose blocker it is.
  failure_ptr inherited;               ///< Set at the grant, if an access needs data that a failure has marked.
};

/// The one rule of the order, for a claim and an access to bytes of its buffer. A token and an empty buffer
/// have only whole claims, which is how they count as one byte.
inline bool conflicts(const claim& other, byte_range range, bool writes) noexcept {
  if (other.whole) return writes || other.exclusive;
  return std::ranges::any_of(other.accesses, [&](const buffer_access& each) {
    return each.range.overlaps(range) && (writes || each.writes());
  });
}

}  // namespace tasuki::detail
