#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <span>

#include "race/byte_set.hpp"

namespace tasuki::race {

/// Where the memory that could be guarded is. `may_hold` takes no lock, since every system call of the program
/// asks, and some from signal handlers. The others need the monitor's.
class host_ranges {
 public:
  void add(byte_range bytes) {
    const std::span<slot> known = used();
    const auto spare = std::ranges::find_if(known, [](const slot& each) { return each.end.load() == 0; });
    if (spare == known.end() && known.size() == slots_.size()) {
      is_full_ = true;
      return;
    }
    slot& own = spare != known.end() ? *spare : slots_.at(count_++);
    own.begin = bytes.begin;
    own.end = bytes.end;
  }

  void remove(byte_range bytes) {
    for (slot& each : used()) {
      if (bytes.overlaps({each.begin.load(), each.end.load()})) each.end = 0;
    }
  }

  [[nodiscard]] bool may_hold(std::size_t address) {
    return is_full_.load() || std::ranges::any_of(used(), [&](const slot& each) {
             return address < each.end.load() && each.begin.load() <= address;
           });
  }

 private:
  struct slot {
    std::atomic<std::size_t> begin{0};
    std::atomic<std::size_t> end{0};
  };

  std::span<slot> used() { return std::span(slots_).first(count_.load()); }

  std::array<slot, 4096> slots_{};
  std::atomic<std::size_t> count_{0};
  std::atomic<bool> is_full_{false};
};

}  // namespace tasuki::race
