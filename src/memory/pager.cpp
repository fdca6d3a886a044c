#include "memory/pager.hpp"

#include <algorithm>
#include <utility>

#include "base/scope_exit.hpp"
#include "sync/polling.hpp"

namespace tasuki::detail {
namespace {

/// A driver call costs about the same for any size, and for single pages as much as copying them. Larger
/// extents would gain little, and keep more that nobody uses.
constexpr std::size_t max_pages_per_extent = 16;
constexpr std::size_t min_extents_per_limit = 16;

}  // namespace

std::vector<pager::run> pager::pages_of(claim_span claims) const {
  const std::size_t page = heap_.page_bytes();
  std::vector<run> runs;
  for (const buffer_claim& each : claims) {
    if (!each.buffer->data.is_paged() || each.range.empty()) continue;
    std::byte* const base = each.buffer->data.home(side::device).data();
    const run own{each.buffer.get(), base + (each.range.begin / page * page),
                  base + ((each.range.end + page - 1) / page * page)};
    if (!runs.empty() && runs.back().buffer == own.buffer && runs.back().end >= own.begin) {
      runs.back().end = own.end;
    } else {
      runs.push_back(own);
    }
  }
  return runs;
}

pager::survey pager::look_for(const std::vector<run>& wanted) {
  survey found;
  const auto lacks = [&](const run& gap) {
    if (gap.begin >= gap.end) return;
    found.missing.push_back(gap);
    found.missing_bytes += gap.size();
  };
  for (const run& each : wanted) {
    std::byte* next = each.begin;
    for (auto at = extents_.upper_bound(next); at != extents_.end() && at->second.data < each.end; ++at) {
      extent& there = at->second;
      lacks({each.buffer, next, there.data});
      next = at->first;
      if (!found.present.empty() && found.present.back() == &there) continue;
      found.present.push_back(&there);
      if (there.data < each.begin || at->first > each.end) found.oversize.push_back(&there);
    }
    lacks({each.buffer, next, each.end});
  }
  return found;
}

void pager::hold(const holdings& present) {
  for (extent* each : present) {
    ++each->holds;
    by_use_.splice(by_use_.end(), by_use_, by_use_.iterator_to(*each));
  }
}

pager::progress pager::take(waiter& needy, const std::vector<run>& wanted, std::size_t more, holdings& into) {
  using enum progress::state;
  for (;;) {
    victim_list idle;  // it may have a buffer's last reference, so it outlives the lock
    survey found;
    bool must_evict = false;
    bool others_can_leave = false;
    {
      const lock_guard lock(guard_);
      if (first_.load() == &needy) spare_victims();
      found = look_for(wanted);
      if (more == 0 && found.missing.empty() && std::ranges::none_of(found.present, &extent::leaving)) {
        hold(found.present);
        into = std::move(found.present);
        return {done};
      }
      if (first_.load() != nullptr && first_.load() != &needy) return {waits};
      first_ = &needy;
      has_news_ = false;
      std::size_t bytes = 0;
      for (const run& each : wanted) bytes += each.size();
      if (bytes > heap_.room(side::device).now) return {too_large};
      must_evict = pick_victims(found, heap_.crowding(found.missing_bytes + more), idle);
      others_can_leave = extents_.size() > found.present.size() || !found.oversize.empty();
      if (!must_evict) hold(found.present);
    }
    if (!must_evict) {
      if (map(found, others_can_leave, into)) return {done};
      continue;
    }
    progress next{waits};
    for (const auto& [buffer, victim] : idle) {
      if (const fence copy = evict(*victim)) next.copy = copy;
    }
    if (next.copy || idle.empty()) return next;
  }
}

void pager::make_way_at_once(std::size_t bytes) {
  struct passer_by final : waiter {
    void wake() noexcept override {}
  };
  const waiter_ptr self(new passer_by);
  const scope_exit let_others_load([&] { leave(*self); });
  holdings none;
  while (const fence copy = take(*self, {}, bytes, none).copy)
    poll_until([&] { return streams_.of(copy).has_reached(copy.sequence()); });
}

/// Marks that many bytes as leaving, or all that can. False if that is none.
bool pager::pick_victims(const survey& own, std::size_t bytes, victim_list& idle) {
  if (bytes == 0) return false;
  std::size_t picked = 0;
  const auto pick = [&](extent& victim) TASUKI_REQUIRES(guard_) {
    victim.leaving = true;
    leaving_.push_back(victim.data + victim.bytes);
    picked += victim.bytes;
    // One that cannot be kept is about to be forgotten.
    if (victim.holds == 0 && victim.buffer->try_retain())
      idle.emplace_back(buffer_ptr(victim.buffer, false), &victim);
  };
  // An extent of its own may leave only if it has other pages too.
  const auto pick_among = [&](auto may_go, bool own_too) TASUKI_REQUIRES(guard_) {
    if (picked >= bytes) return;
    holdings passed_over;
    for (extent* each : own.present) {
      if (!std::exchange(each->leaving, true)) passed_over.push_back(each);
    }
    for (auto at = by_use_.begin(); at != by_use_.end() && picked < bytes; ++at) {
      if (!at->leaving && may_go(*at)) pick(*at);
    }
    for (extent* each : passed_over) each->leaving = false;
    for (extent* each : own.oversize) {
      if (own_too && picked < bytes && !each->leaving && may_go(*each)) pick(*each);
    }
  };
  pick_among([](const extent& each) { return each.holds == 0; }, false);
  pick_among([](const extent& each) { return each.leases == 0; }, true);
  pick_among([](const extent& /*any*/) { return true; }, true);
  return picked != 0;
}

void pager::spare_victims() {
  for (std::byte* end : leaving_) {
    if (const auto found = extents_.find(end); found != extents_.end()) found->second.leaving = false;
  }
  leaving_.clear();
}

/// For one that is leaving and not held. It stays while a copy needs it, and then this gives the copy's end.
fence pager::evict(extent& victim) {
  storage& data = victim.buffer->data;
  const auto offset = static_cast<std::size_t>(victim.data - data.home(side::device).data());
  const byte_range range{offset, std::min(offset + victim.bytes, data.bytes())};
  if (const fence copy = copies_.give_up_device_copy(*victim.buffer, range)) return copy;
  heap_.unmap_pages(victim.data, victim.bytes);
  bytes_evicted.add(range.size());
  wake_set may_fit;
  {
    const lock_guard lock(guard_);
    erase(victim);
    of(line::regions).take(may_fit);
  }
  wake_all(may_fit);
  return {};
}

void pager::erase(extent& gone) {
  by_use_.erase(by_use_.iterator_to(gone));
  extents_.erase(gone.data + gone.bytes);
}

/// For the first, which holds what is present. After false it holds nothing, and must look again.
bool pager::map(survey& found, bool others_can_leave, holdings& into) {
  scope_exit let_go([&] { release(found.present); });
  if (!heap_.charge_pages(found.missing_bytes)) return false;
  const scope_exit refund([&] { heap_.refund_pages(found.missing_bytes); });
  const std::size_t page = heap_.page_bytes();
  const std::size_t most =
      page * std::clamp<std::size_t>(heap_.limit(side::device) / min_extents_per_limit / page, 1,
                                     max_pages_per_extent);
  for (run& gap : found.missing) {
    while (const std::size_t bytes = std::min(gap.size(), most)) {
      if (!heap_.map_pages(gap.begin, bytes)) {
        heap_.make_way_for_others(found.missing_bytes);
        return others_can_leave ? false : throw heap_.refusal(side::device, found.missing_bytes);
      }
      found.missing_bytes -= bytes;
      const lock_guard lock(guard_);
      extent& made =
          extents_.emplace(gap.begin + bytes, extent{{}, gap.buffer, gap.begin, bytes, 1}).first->second;
      by_use_.push_back(made);
      found.present.push_back(&made);
      gap.begin += bytes;
    }
  }
  into = std::exchange(found.present, {});
  return true;
}

// Waiting.

waiter_ptr pager::rouse_first() {
  has_news_ = true;
  return std::exchange(first_sleeps_, false) ? first_.load() : nullptr;
}

void pager::await(waiter& needy, line among) {
  {
    const lock_guard lock(guard_);
    if (first_.load() == nullptr) {
      first_ = &needy;
    } else if (first_.load() != &needy) {
      return static_cast<void>(of(among).push(needy));
    } else if (!has_news_) {
      first_sleeps_ = true;
      return;
    }
  }
  needy.wake();
}

void pager::leave(waiter& needy) {
  if (!has_waiters()) return;
  waiter_ptr next;
  {
    const lock_guard lock(guard_);
    for (wait_list& each : lines_) each.remove(needy);
    if (first_.load() != &needy) return;
    spare_victims();
    first_sleeps_ = false;
    if (++turns_ % turns_per_normal_one == 0) next = of(line::normal).pop_front();
    for (wait_list& each : lines_) {
      if (!next) next = each.pop_front();
    }
    first_ = next.get();
  }
  if (next) next->wake();
}

void pager::release(holdings& held) {
  if (held.empty()) return;
  bool any_idle = false;
  {
    const lock_guard lock(guard_);
    for (extent* each : held) any_idle = --each->holds == 0 || any_idle;
  }
  held.clear();
  if (any_idle) notice_room();
}

void pager::lend(waiter& lease, const holdings& held) {
  {
    const lock_guard lock(guard_);
    loans_.emplace(&lease, &held);
    for (extent* each : held) ++each->leases;
  }
  notice_room();  // the first may have picked these
}

void pager::end_loan(waiter& lease) {
  waiter_ptr first;
  {
    const lock_guard lock(guard_);
    for (extent* each : *loans_.extract(&lease).mapped()) --each->leases;
    first = rouse_first();  // at this instant, or it would seem to be stuck on the leases that are left
  }
  if (first) first->wake();
}

bool pager::has_loans() {
  const lock_guard lock(guard_);
  return !loans_.empty();
}

pager::loan_survey pager::survey_loans() {
  std::vector<lent_extent> all;
  std::map<const extent*, std::size_t> places;
  const lock_guard lock(guard_);
  if (!first_sleeps_) return {};
  for (const auto& [lease, held] : loans_) {
    for (const extent* each : *held) {
      const auto [place, is_new] = places.try_emplace(each, all.size());
      if (is_new) all.push_back({each->bytes, each->leaving, {}});
      all[place->second].leases.emplace_back(lease);
    }
  }
  return {first_.load(), std::move(all)};
}

bool pager::is_in_line(const waiter& asked) {
  const lock_guard lock(guard_);
  return first_.load() == &asked ||
         std::ranges::any_of(lines_, [&](const wait_list& each) { return each.contains(asked); });
}

void pager::notice_room() {
  if (!has_waiters()) return;
  waiter_ptr first;
  {
    const lock_guard lock(guard_);
    first = rouse_first();
  }
  if (first) first->wake();
}

// NOLINTNEXTLINE(bugprone-exception-escape): only if the heap fails
void pager::forget(tracked_buffer& ended) noexcept {
  std::byte* const base = ended.data.home(side::device).data();
  holdings all;
  {
    const lock_guard lock(guard_);
    all = look_for({{&ended, base, base + ended.data.bytes()}}).present;
  }
  // They are listed until they are refunded, so that the first waits for them and evicts no others.
  for (extent* each : all) {
    heap_.unmap_pages(each->data, each->bytes);
    const lock_guard lock(guard_);
    erase(*each);
  }
  notice_room();
}

}  // namespace tasuki::detail
