#include "memory/memory_queue.hpp"

#include <algorithm>

#include "base/scope_exit.hpp"

namespace tasuki::detail {
namespace {

heap::regions span_of(const region_list& regions) { return {regions.data(), regions.size()}; }

}  // namespace

// Taking memory.

heap::outlook memory_queue::attempt(const ticket& place, const region_list& wanted, manner how) {
  std::size_t passed = 0;
  if (how != manner::any_time && !empty()) {
    const lock_guard lock(guard_);
    const line& waiting = line_of(wanted.front()->charged_to());
    if (!waiting.all.empty() && *waiting.all.begin() != place.number()) {
      if (how == manner::in_turn) return heap::outlook::later;
      passed = std::max(entries_.at(*waiting.all.begin()).needed,
                        waiting.asleep.empty() ? 0 : waiting.by_needed_alone.rbegin()->first);
    }
  }
  return heap_.provide(span_of(wanted), reclaim_, passed);
}

heap::outlook memory_queue::provide(waiter& needy, ticket& place, const memory_needs& needs, manner how) {
  using enum heap::outlook;
  const region_list wanted = needs.missing();
  scope_exit tell([&] { tell_of(needs); });  // also if the driver refuses, after it has given a part
  const auto try_once = [&] {
    return wanted.empty() ? heap_.consider(side::device, {}, needs.page_bytes).verdict
                          : attempt(place, wanted, how);
  };
  heap::outlook verdict = wanted.empty() && needs.page_bytes == 0 ? fits : try_once();
  if (verdict != fits) {
    reclaim_();
    verdict = try_once();
  }
  if (verdict == fits) leave(place);
  if (verdict == fits || verdict == crowded) return verdict;
  tell.dismiss();
  join({&needy, wanted.empty() ? side::device : wanted.front()->charged_to(), how != manner::any_time}, place,
       needs);
  return later;
}

bool memory_queue::provide_if_plentiful(storage& data, side where, std::size_t left_alone) {
  region* const home = &data.home(where);
  if (heap_.consider(home->charged_to(), {&home, 1}, left_alone).verdict != heap::outlook::fits) return false;
  if (heap_.provide({&home, 1}, [] {}) != heap::outlook::fits) return false;
  tell_of({.homes = {{&data, home}}, .staging = {}});
  return true;
}

/// What one call has taken may have met the needs of others, or dashed their hopes.
void memory_queue::tell_of(const memory_needs& provided) {
  if (empty() || (provided.homes.empty() && provided.staging.empty())) return;
  std::vector<staging_key> keys;
  for (const auto& [data, home] : provided.homes) keys.push_back(key_of_home(*data));
  for (const auto& [held, area] : provided.staging) keys.push_back(key_of(held->buffer->data, *area));
  const lock_guard lock(guard_);
  for (const staging_key& key : keys) {
    for (;;) {
      const auto first = sleepers_by_missing_.lower_bound({key, 0});
      if (first == sleepers_by_missing_.end() || first->first != key) break;
      wake(first->second);
    }
  }
  serve(side::host);
  serve(side::device);
}

// Joining and leaving.

/// A number is a round and a place in it. A waiter is in the round after its group's last, or after the one
/// that is being served.
std::uint64_t memory_queue::next_number(side which, group_id group) {
  constexpr std::uint64_t per_round = std::uint64_t{1} << 24U;
  const line& waiting = line_of(which);
  std::uint64_t before = waiting.all.empty() ? 0 : *waiting.all.begin();
  if (auto own = waiting.by_group.lower_bound({group + 1, 0});
      own != waiting.by_group.begin() && (--own)->first == group)
    before = own->second;
  for (;;) {
    const std::uint64_t number = (((before / per_round) + 1) * per_round) + (++tickets_ % per_round);
    if (!entries_.contains(number)) return number;
  }
}

void memory_queue::join(entry joining, ticket& place, const memory_needs& needs) {
  const lock_guard lock(guard_);
  empty_ = false;  // first: whoever allocates one of these after the look below finds the queue not empty
  for (const auto& [data, home] : needs.homes) {
    joining.homes.push_back(home);
    if (home->missing()) joining.missing.push_back(key_of_home(*data));
  }
  for (const auto& [held, area] : needs.staging) {
    const staging_key& key = joining.staging.emplace_back(key_of(held->buffer->data, *area));
    joining.other_bytes += area->pinned.bytes();
    if (!area->pinned.missing()) continue;
    joining.missing_other_bytes += area->pinned.bytes();
    joining.missing.push_back(key);
  }
  joining.other_bytes += needs.page_bytes;
  joining.missing_other_bytes += needs.page_bytes;
  const side which = joining.which;
  const heap::forecast alone = heap_.consider(which, span_of(joining.homes), joining.other_bytes);
  if (alone.verdict == heap::outlook::hopeless) {
    empty_ = entries_.empty();
    throw failure(errc::out_of_memory, heap_.shortage(which, span_of(joining.homes), joining.other_bytes));
  }
  joining.needed_alone = alone.needed;
  joining.needed = alone.needed - joining.other_bytes + joining.missing_other_bytes;

  if (place.is_waiting()) {
    erase(place.number());
  } else {
    place.number_ = next_number(which, joining.needy->group());
  }
  const std::uint64_t number = place.number();
  line& waiting = line_of(which);
  waiting.all.insert(number);
  waiting.by_group.emplace(joining.needy->group(), number);
  waiting.asleep.insert(number);
  if (!joining.waits_its_turn) waiting.may_pass.emplace(joining.needed, number);
  waiting.by_needed_alone.emplace(joining.needed_alone, number);
  for (const staging_key& key : joining.missing) sleepers_by_missing_.emplace(key, number);
  entries_.emplace(number, std::move(joining));
  serve(which);
}

/// False if it was not asleep.
bool memory_queue::unlist_sleeper(std::uint64_t number, const entry& sleeper) {
  line& waiting = line_of(sleeper.which);
  if (waiting.asleep.erase(number) == 0) return false;
  waiting.may_pass.erase({sleeper.needed, number});
  waiting.by_needed_alone.erase({sleeper.needed_alone, number});
  for (const staging_key& key : sleeper.missing) sleepers_by_missing_.erase({key, number});
  return true;
}

void memory_queue::erase(std::uint64_t number) {
  const auto gone = entries_.extract(number);
  line& waiting = line_of(gone.mapped().which);
  if (!unlist_sleeper(number, gone.mapped())) waiting.promised -= gone.mapped().needed;
  waiting.all.erase(number);
  waiting.by_group.erase({gone.mapped().needy->group(), number});
}

void memory_queue::leave(ticket& place) {
  if (!place.is_waiting()) return;
  {
    const lock_guard lock(guard_);
    erase(place.number_.exchange(0));
    empty_ = entries_.empty();
  }
  serve();
}

// Waking.

void memory_queue::wake(std::uint64_t number) {
  const entry& sleeper = entries_.at(number);
  unlist_sleeper(number, sleeper);
  line_of(sleeper.which).promised += sleeper.needed;
  sleeper.needy->wake();
}

void memory_queue::serve(side which) {
  line& waiting = line_of(which);
  if (waiting.asleep.empty()) return;
  const heap::headroom room = heap_.room(which);
  const auto fits = [&](std::size_t needed) { return needed == 0 || waiting.promised + needed <= room.now; };
  while (!waiting.asleep.empty()) {
    const std::uint64_t oldest = *waiting.asleep.begin();
    const entry& first = entries_.at(oldest);
    if (!fits(first.needed) || (first.waits_its_turn && oldest != *waiting.all.begin())) break;
    wake(oldest);
  }
  while (!waiting.may_pass.empty() && fits(waiting.may_pass.begin()->first))
    wake(waiting.may_pass.begin()->second);
  while (!waiting.by_needed_alone.empty() && waiting.by_needed_alone.rbegin()->first > room.later)
    wake(waiting.by_needed_alone.rbegin()->second);
}

void memory_queue::serve() {
  if (empty()) return;
  const lock_guard lock(guard_);
  serve(side::host);
  serve(side::device);
}

// Asking.

bool memory_queue::has_waiters(side which) {
  const lock_guard lock(guard_);
  return !line_of(which).all.empty();
}

std::optional<memory_queue::need> memory_queue::need_of(const ticket& place) {
  const lock_guard lock(guard_);
  const auto found = entries_.find(place.number());
  if (found == entries_.end()) return std::nullopt;
  const entry& waiting = found->second;
  return need{waiting.which, heap_.consider(waiting.which, span_of(waiting.homes), waiting.other_bytes),
              waiting.staging};
}

std::string memory_queue::shortage_of(const ticket& place) {
  const lock_guard lock(guard_);
  const auto found = entries_.find(place.number());
  if (found == entries_.end()) return {};
  const entry& waiting = found->second;
  return heap_.shortage(waiting.which, span_of(waiting.homes), waiting.missing_other_bytes);
}

}  // namespace tasuki::detail
