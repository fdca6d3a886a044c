#include "order/failure_map.hpp"

#include <algorithm>
#include <map>

#include "base/range_map.hpp"

namespace tasuki::detail {
namespace {

/// First the clearing, then the mark.
struct mark_change {
  bool clears = false;
  failure_ptr cause;

  bool operator==(const mark_change&) const = default;

  [[nodiscard]] mark_change then(const mark_change& later) const {
    return later.clears ? later : mark_change{clears, cause ? cause : later.cause};
  }
  [[nodiscard]] const failure_ptr& applied_to(const failure_ptr& mark) const {
    return clears || !mark ? cause : mark;
  }
};

struct mark_history {
  failure_ptr settled;
  std::map<std::uint64_t, mark_change> deferred;

  bool operator==(const mark_history&) const = default;

  [[nodiscard]] failure_ptr before(std::uint64_t place) const {
    mark_change since;
    for (auto at = deferred.lower_bound(place); at != deferred.begin() && !since.clears;)
      since = (--at)->second.then(since);
    return since.applied_to(settled);
  }
};

}  // namespace

struct failure_map::ranges {
  range_map<mark_history> marks;
  // Counts of deferred changes, as of the last merge.
  std::size_t kept = 0;
  std::size_t added = 0;
};

failure_map::failure_map() noexcept = default;
failure_map::~failure_map() = default;

void failure_map::change(byte_range range, std::uint64_t place, const failure_ptr& cause) {
  if (empty()) ranges_ = std::make_unique<ranges>();
  ranges_->marks.update(range, [&](mark_history& history) {
    mark_change& at_place = history.deferred[place];
    at_place = at_place.then({.clears = !cause, .cause = cause});
    ++ranges_->added;
  });
}

failure_ptr failure_map::find(byte_range range, std::uint64_t before) const {
  failure_ptr found;
  if (empty()) return found;
  ranges_->marks.for_each(range, [&](byte_range /*part*/, const mark_history& history) {
    found = history.before(before);
    return !found;
  });
  return found;
}

void failure_map::settle(byte_range range, claim_test has_claim_before) {
  ranges_->marks.revise(range, [&](byte_range piece, mark_history& history) {
    auto& [settled, deferred] = history;
    for (; !deferred.empty() && !has_claim_before(piece, deferred.begin()->first);
         deferred.erase(deferred.begin()))
      settled = deferred.begin()->second.applied_to(settled);
  });
  if (ranges_->marks.is_all({})) ranges_.reset();
}

bool failure_map::is_worth_merging(std::size_t claims) const noexcept {
  return !empty() && ranges_->added > ranges_->kept + ranges_->marks.pieces() + claims;
}

void failure_map::merge(std::span<const std::uint64_t> claims) {
  ranges_->kept = ranges_->added = 0;
  const auto gap_of = [&](std::uint64_t place) { return std::ranges::lower_bound(claims, place); };
  ranges_->marks.revise(all_bytes, [&](byte_range /*piece*/, mark_history& history) {
    auto& deferred = history.deferred;
    for (auto earlier = deferred.begin(); earlier != deferred.end(); ++earlier, ++ranges_->kept) {
      const auto gap = gap_of(earlier->first);
      for (auto later = std::next(earlier); later != deferred.end() && gap_of(later->first) == gap;
           later = deferred.erase(later))
        earlier->second = earlier->second.then(later->second);
    }
  });
}

}  // namespace tasuki::detail
