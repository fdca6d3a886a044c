#include "queue/memory_line.hpp"

#include <algorithm>
#include <array>
#include <mutex>

#include "queue/engine.hpp"
#include "queue/progress.hpp"
#include "queue/transfers.hpp"

namespace tasuki::detail {
namespace {

template <class List>
heap::regions span_of(const List& regions) {
  return {regions.data(), regions.size()};
}

}  // namespace

memory_line::wants::wants(task& needy) {
  const auto want = [&](region& memory) {
    if (memory.missing()) copies.push_back(&memory);
  };
  for (hold& each : needy.holds) {
    storage& data = each.buffer->data;
    if (needy.kind == verb::make_buffer) {
      want(*data.eager_region());
    } else if (needy.runs_on() == side::host && data.staged()) {
      staging.emplace_back(&each, windows_for(each));
    } else {
      want(data.home(needy.runs_on()));
    }
  }
}

memory_line::region_list memory_line::wants::missing() const {
  region_list all = copies;
  for (const auto& [held, windows] : staging) {
    for (const window_ptr& each : windows) {
      if (each->pinned.missing()) all.push_back(&each->pinned);
    }
  }
  return all;
}

memory_line::region_list memory_line::entry::regions(bool counting_on_others) const {
  region_list all = copies;
  for (const stand_in& each : staging) {
    if (!counting_on_others || each.shared.expired()) all.push_back(&each.size->pinned);
  }
  return all;
}

/// Tells the tasks in the line of the windows that they could share. Needs the guard.
void memory_line::offer_staging(const wants& wanted) {
  for (const auto& [held, windows] : wanted.staging) {
    for (const window_ptr& offered : windows) {
      if (offered->pinned.missing()) continue;
      for (auto& [ticket, waiting] : entries_) {
        for (stand_in& each : waiting.staging) {
          if (each.key == key_of(held->buffer->data, *offered)) each.shared = offered;
        }
      }
    }
  }
}

heap::outlook memory_line::attempt(const task& needy, heap::regions wanted, bool waits_its_turn) {
  if (waits_its_turn && !empty()) {
    const std::lock_guard lock(guard_);
    const bool behind =
        std::any_of(entries_.begin(), entries_.lower_bound(needy.memory_ticket),
                    [&](const auto& earlier) { return earlier.second.which == wanted.front()->charged_to(); });
    if (behind) return std::max(engine_.memory.consider(wanted).verdict, heap::outlook::later);
  }
  return engine_.memory.provide(wanted, [this] { engine_.reclaim(); });
}

void memory_line::join(entry waiting, const wants& wanted, heap::outlook verdict) {
  for (const auto& [held, windows] : wanted.staging) {
    for (const window_ptr& each : windows) {
      waiting.staging.push_back(
          {key_of(held->buffer->data, *each), std::make_shared<window>(engine_.memory, each->range)});
    }
  }
  const region_list alone = waiting.regions(false);
  if (std::max(verdict, engine_.memory.consider(span_of(alone)).verdict) == heap::outlook::hopeless) {
    throw failure(errc::out_of_memory, engine_.memory.shortage(waiting.which, span_of(alone)));
  }
  task& needy = *waiting.needy;
  const std::lock_guard lock(guard_);
  needy.memory_ticket = std::min(needy.memory_ticket, ++last_ticket_);
  entries_.insert_or_assign(needy.memory_ticket, std::move(waiting));
  empty_ = false;
  needy.awaits_memory = true;
  offer_staging(wanted);  // last: whoever allocates one of these after this look finds the line not empty
}

obstacle memory_line::provide_missing(task& needy) {
  wants wanted(needy);
  const region_list regions = wanted.missing();
  if (!regions.empty()) {
    const bool waits_its_turn = !needy.placed && !needy.caller->holds_something();
    heap::outlook verdict = attempt(needy, span_of(regions), waits_its_turn);
    if (verdict != heap::outlook::fits) {
      engine_.reclaim();
      verdict = attempt(needy, span_of(regions), waits_its_turn);
    }
    if (verdict != heap::outlook::fits) {
      join({&needy, regions.front()->charged_to(), wanted.copies, waits_its_turn}, wanted, verdict);
      return {.what = obstacle::kind::memory};
    }
  }
  if (!wanted.staging.empty() && !empty()) {
    const std::lock_guard lock(guard_);
    offer_staging(wanted);
  }
  needy.has_memory = true;
  if (needy.awaits_memory.load()) {
    leave(needy);
  } else if (!regions.empty() || !wanted.staging.empty()) {
    serve();  // what it took may have dashed another's hopes, or met them
  }
  for (auto& [held, windows] : wanted.staging) {
    const std::lock_guard lock(needy.guard);
    held->staging = std::move(windows);
  }
  return {};
}

void memory_line::park(task& needy) {
  {
    const std::lock_guard lock(guard_);
    const auto found = entries_.find(needy.memory_ticket);
    if (found == entries_.end()) return;  // it was doomed and has been ended
    found->second.parked = true;
  }
  engine_.completer.hurry();
  engine_.timer.review_memory();
  serve();
}

void memory_line::leave(task& needy) {
  if (!needy.awaits_memory.load()) return;
  {
    const std::lock_guard lock(guard_);
    needy.awaits_memory = false;
    entries_.erase(needy.memory_ticket);
    empty_ = entries_.empty();
  }
  serve();
}

void memory_line::serve() {
  if (empty()) return;
  struct tally {
    std::size_t promised = 0;
    bool anyone_earlier = false;
  };
  std::array<tally, 2> sides;
  const std::lock_guard lock(guard_);
  for (auto& [ticket, each] : entries_) {
    tally& so_far = sides[static_cast<std::size_t>(each.which)];
    const heap::forecast forecast = engine_.memory.consider(span_of(each.regions(true)), so_far.promised);
    const bool may_take =
        forecast.verdict == heap::outlook::fits && !(each.waits_its_turn && so_far.anyone_earlier);
    so_far.anyone_earlier = true;
    if (may_take) so_far.promised += forecast.needed;
    const heap::outlook alone =
        each.staging.empty() ? forecast.verdict : engine_.memory.consider(span_of(each.regions(false))).verdict;
    if ((may_take || alone == heap::outlook::hopeless) && std::exchange(each.parked, false))
      resume(*each.needy);
  }
}

std::optional<memory_line::need> memory_line::need_of(const task& needy) {
  const std::lock_guard lock(guard_);
  const auto found = entries_.find(needy.memory_ticket);
  if (found == entries_.end()) return std::nullopt;
  const entry& waiting = found->second;
  need all{waiting.which, engine_.memory.consider(span_of(waiting.regions(false))), {}};
  for (const stand_in& each : waiting.staging) all.staging.push_back(each.key);
  return all;
}

std::string memory_line::shortage_of(const task& needy) {
  const std::lock_guard lock(guard_);
  const auto found = entries_.find(needy.memory_ticket);
  return found == entries_.end()
             ? std::string()
             : engine_.memory.shortage(found->second.which, span_of(found->second.regions(true)));
}

std::vector<task_ptr> memory_line::tasks() {
  std::vector<task_ptr> found;
  const std::lock_guard lock(guard_);
  found.reserve(entries_.size());
  for (const auto& [ticket, each] : entries_) found.push_back(each.needy);
  return found;
}

}  // namespace tasuki::detail
