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

memory_line::region_list memory_line::missing_regions(task& needy) {
  region_list found;
  const auto want = [&](region& memory) {
    if (memory.missing()) found.push_back(&memory);
  };
  for (hold& each : needy.holds) {
    storage& data = each.buffer->data;
    if (needy.kind == verb::make_buffer) {
      want(*data.eager_region());
    } else if (needy.runs_on() == side::host && data.staged()) {
      open_windows(needy, each);
      for (const window_ptr& staging : each.staging) want(staging->pinned);
    } else {
      want(data.home(needy.runs_on()));
    }
  }
  return found;
}

memory_line::region_list memory_line::entry::regions(bool counting_on_others) const {
  region_list all = copies;
  for (const stand_in& each : staging) {
    if (!counting_on_others || each.shared.expired()) all.push_back(&each.size->pinned);
  }
  return all;
}

void memory_line::let_go_of_staging(entry& waiting) {
  for (hold& each : waiting.needy->holds) {
    std::unique_lock lock(waiting.needy->guard);
    const std::vector<window_ptr> staging = std::exchange(each.staging, {});
    lock.unlock();
    for (const window_ptr& shared : staging) {
      if (const auto listed = std::ranges::find(waiting.copies, &shared->pinned);
          listed != waiting.copies.end()) {
        waiting.copies.erase(listed);
      }
      waiting.staging.push_back({std::make_shared<window>(engine_.memory, shared->range),
                                 shared->pinned.missing() ? nullptr : shared});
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

obstacle memory_line::provide_missing(task& needy) {
  const region_list regions = missing_regions(needy);
  if (!regions.empty()) {
    const bool waits_its_turn = !needy.placed && !needy.caller->holds_something();
    heap::outlook verdict = attempt(needy, span_of(regions), waits_its_turn);
    if (verdict != heap::outlook::fits) {
      engine_.reclaim();
      verdict = attempt(needy, span_of(regions), waits_its_turn);
    }
    if (verdict != heap::outlook::fits) {
      entry waiting{&needy, regions.front()->charged_to(), regions, waits_its_turn};
      let_go_of_staging(waiting);
      const region_list alone = waiting.regions(false);
      if (std::max(verdict, engine_.memory.consider(span_of(alone)).verdict) == heap::outlook::hopeless) {
        throw failure(errc::out_of_memory, engine_.memory.shortage(waiting.which, span_of(alone)));
      }
      const std::lock_guard lock(guard_);
      needy.memory_ticket = std::min(needy.memory_ticket, ++last_ticket_);
      entries_.insert_or_assign(needy.memory_ticket, std::move(waiting));
      empty_ = false;
      needy.awaits_memory = true;
      return {.what = obstacle::kind::memory};
    }
    if (!needy.awaits_memory.load()) serve();  // what it took may have dashed another's hopes
  }
  needy.has_memory = true;
  leave(needy);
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
    const heap::forecast forecast = engine_.memory.consider(span_of(each.regions()), so_far.promised);
    const bool may_take =
        forecast.verdict == heap::outlook::fits && !(each.waits_its_turn && so_far.anyone_earlier);
    so_far.anyone_earlier = true;
    if (may_take) so_far.promised += forecast.needed;
    if ((may_take || forecast.verdict == heap::outlook::hopeless) && std::exchange(each.parked, false)) {
      resume(*each.needy);
    }
  }
}

std::optional<memory_line::need> memory_line::need_of(const task& needy) {
  const std::lock_guard lock(guard_);
  const auto found = entries_.find(needy.memory_ticket);
  if (found == entries_.end()) return std::nullopt;
  return need{found->second.which, engine_.memory.consider(span_of(found->second.regions()))};
}

std::string memory_line::shortage_of(const task& needy) {
  const std::lock_guard lock(guard_);
  const auto found = entries_.find(needy.memory_ticket);
  return found == entries_.end()
             ? std::string()
             : engine_.memory.shortage(found->second.which, span_of(found->second.regions()));
}

std::vector<task_ptr> memory_line::tasks() {
  std::vector<task_ptr> found;
  const std::lock_guard lock(guard_);
  found.reserve(entries_.size());
  for (const auto& [ticket, each] : entries_) found.push_back(each.needy);
  return found;
}

}  // namespace tasuki::detail
