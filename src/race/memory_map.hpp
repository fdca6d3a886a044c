#pragma once

#include <deque>
#include <map>

#include "base/vector_clock.hpp"
#include "race/events.hpp"

namespace tasuki::race {

/// Calls `visit(value)` for each value of a map, by the beginnings of its `bytes`, that a line of the set
/// reaches. The values must not overlap.
template <class Map, class Visit>
void for_each_reached(const Map& by_begin, const byte_set& set, Visit visit) {
  std::size_t done = 0;
  for (const byte_set::run& each : set.runs()) {
    if (each.lines.end <= done) continue;
    const std::size_t from = std::max(done, each.lines.begin);
    auto at = by_begin.upper_bound(from);
    if (at != by_begin.begin() && std::prev(at)->second.bytes.end > from) --at;
    for (; at != by_begin.end() && at->first < each.lines.end; ++at) {
      visit(at->second);
      done = at->second.bytes.end;
    }
  }
}

/// Removes the values of such a map that overlap the bytes.
template <class Map>
void erase_overlapping(Map& by_begin, byte_range bytes) {
  auto at = by_begin.lower_bound(bytes.begin);
  if (at != by_begin.begin() && std::prev(at)->second.bytes.end > bytes.begin) --at;
  by_begin.erase(at, by_begin.lower_bound(bytes.end));
}

/// The program's allocations. Nothing outside them is checked, since the driver's own memory is not ours to
/// judge.
class memory_map {
 public:
  /// So many blocks that have gone back to a pool are remembered, to catch their later use.
  static constexpr std::size_t max_freed = 4096;

  struct entry : allocation {
    std::uint64_t born = 0;  ///< The host's count of steps, as is `died`.
    std::uint64_t died = 0;
    origin_ptr freed_by{};
    detail::moment freed_at{};
  };

  void add(const allocation& made, std::uint64_t now) {
    if (made.bytes.empty()) return;
    erase_overlapping(all_, made.bytes);
    all_.emplace(made.bytes.begin, entry{made, now});
  }

  void remove(byte_range bytes) { erase_overlapping(all_, bytes); }

  void note_freed(std::size_t address, origin_ptr by, detail::moment at, std::uint64_t now) {
    const auto found = all_.find(address);
    if (found == all_.end()) return;
    found->second.died = now;
    found->second.freed_at = at;
    found->second.freed_by = std::move(by);
    freed_.emplace_back(address, now);
    if (freed_.size() <= max_freed) return;
    const auto oldest = all_.find(freed_.front().first);
    if (oldest != all_.end() && oldest->second.died == freed_.front().second) all_.erase(oldest);
    freed_.pop_front();
  }

  /// Null if there is none.
  [[nodiscard]] const entry* find(std::size_t address) const {
    const auto next = all_.upper_bound(address);
    if (next == all_.begin() || std::prev(next)->second.bytes.end <= address) return nullptr;
    return &std::prev(next)->second;
  }

  template <class Visit>
  void for_each(const byte_set& reached_by, Visit visit) const {
    for_each_reached(all_, reached_by, visit);
  }

 private:
  std::map<std::size_t, entry> all_;
  std::deque<std::pair<std::size_t, std::uint64_t>> freed_;
};

}  // namespace tasuki::race
