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
  [[nodiscard]] failure_ptr applied_to(const failure_ptr& mark) const { return clears || !mark ? cause : mark; }
};

struct mark_history {
  failure_ptr settled;
  std::map<std::uint64_t, mark_change> deferred;
  // The last answer. Reads that are granted together ask in their order, so each goes on from the one before.
  mutable std::uint64_t asked_before = 0;
  mutable failure_ptr answer;

  bool operator==(const mark_history& other) const {
    return settled == other.settled && deferred == other.deferred;
  }

  [[nodiscard]] failure_ptr before(std::uint64_t place) const {
    if (asked_before > place) forget_answer();
    if (asked_before == 0) answer = settled;
    for (auto at = deferred.lower_bound(asked_before); at != deferred.end() && at->first < place; ++at)
      answer = at->second.applied_to(answer);
    asked_before = place;
    return answer;
  }

  void forget_answer() const noexcept {
    asked_before = 0;
    answer = nullptr;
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
    history.forget_answer();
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

std::pair<byte_range, failure_ptr> failure_map::first_marked() const {
  std::pair<byte_range, failure_ptr> found;
  if (empty()) return found;
  ranges_->marks.for_each(all_bytes, [&](byte_range part, const mark_history& history) {
    found = {part, history.settled};
    return !history.settled;
  });
  return found;
}

void failure_map::settle(byte_range range, claim_test has_claim_before) {
  ranges_->marks.revise(range, [&](byte_range piece, mark_history& history) {
    auto& deferred = history.deferred;
    while (!deferred.empty() && !has_claim_before(piece, deferred.begin()->first)) {
      history.settled = deferred.extract(deferred.begin()).mapped().applied_to(history.settled);
      history.forget_answer();
    }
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
    history.forget_answer();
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
