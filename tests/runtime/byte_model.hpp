#pragma once

// What calls on byte ranges must do, worked out naively: who waits by comparing every pair of calls, and what
// they see by running them one at a time, byte by byte.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "support/kernels.hpp"

namespace tasuki::testing::byte_model {

enum class mode : std::uint8_t { read, write, overwrite };

struct range {
  std::size_t buffer = 0;
  std::size_t offset = 0;
  std::size_t count = 0;
  mode how = mode::read;

  [[nodiscard]] bool overlaps(const range& other) const {
    return buffer == other.buffer &&
           std::max(offset, other.offset) < std::min(offset + count, other.offset + other.count);
  }
};

struct access : range {
  bool ended = false;    ///< For a lease, whose accesses end one by one.
  bool unwound = false;  ///< An exception ended that lease.
};

enum class kind : std::uint8_t { job, lease, clear_error };
enum class phase : std::uint8_t { waiting, held, over, cancelled };

struct call {
  kind what = kind::job;
  std::vector<access> accesses{};  ///< In the order of `mode`.
  octet salt = 0;
  bool throws = false;
  bool droppable = false;
  phase now = phase::waiting;
};

/// The work of every call. `mix(to, from)` and `fill(to)` are for whatever stands for a range.
template <class Read, class Written, class Mix, class Fill>
void do_work(const Read& read, const Written& written, const Written& overwritten, Mix mix, Fill fill) {
  for (const auto& to : written) {
    mix(to, typename Read::value_type());
    for (const auto& from : read) mix(to, from);
  }
  for (const auto& to : overwritten) fill(to);
}

/// What a call finds in its turn.
struct findings {
  bool marked = false;
  /// The bytes of each access that is no overwrite. Those that a failure has left may be any.
  std::vector<std::optional<octet>> bytes{};
};

/// All calls so far, in their order.
class history {
 public:
  history(std::size_t buffers, std::size_t length) : buffers_(buffers), length_(length) {}

  const call& operator[](std::size_t index) const { return calls_[index]; }
  [[nodiscard]] std::size_t size() const { return calls_.size(); }

  /// Whether a new call would have to wait.
  [[nodiscard]] bool would_wait(const call& next) const { return is_blocked(next, calls_.size()); }

  std::size_t add(call made) {
    calls_.push_back(std::move(made));
    settle();
    return calls_.size() - 1;
  }

  /// For a lease that was refused, which leaves no trace.
  void forget_last() { calls_.pop_back(); }

  void cancel(std::size_t index) {
    calls_[index].now = phase::cancelled;
    settle();
  }

  void end_lease(std::size_t index, std::size_t which, bool unwound) {
    call& lease = calls_[index];
    lease.accesses[which].ended = true;
    lease.accesses[which].unwound = unwound;
    if (std::ranges::all_of(lease.accesses, &access::ended)) lease.now = phase::over;
    settle();
  }

  /// For a call that no longer waits. The earlier calls that still do cannot change the answer, since it
  /// conflicts with none of them.
  [[nodiscard]] findings found_by(std::size_t index) const {
    memory all(buffers_, std::vector<cell>(length_));
    for (const call& earlier : std::span(calls_).first(index)) run(all, earlier);
    return look(all, calls_[index]);
  }

 private:
  struct cell {
    std::optional<octet> value = 0;
    bool marked = false;
  };
  using memory = std::vector<std::vector<cell>>;
  using cells = std::span<cell>;

  /// The accesses of an open call that still exclude others: also those that overlaps join to a held lease.
  static std::vector<access> in_force(const call& open) {
    std::vector<access> all = open.accesses;
    for (std::size_t round = 0; round != all.size(); ++round) {
      for (access& each : all) {
        if (std::ranges::any_of(all, [&](const access& other) { return !other.ended && other.overlaps(each); }))
          each.ended = false;
      }
    }
    std::erase_if(all, [](const access& each) { return each.ended; });
    return all;
  }

  [[nodiscard]] bool is_blocked(const call& later, std::size_t place) const {
    if (later.what == kind::clear_error) return false;
    for (const call& earlier : std::span(calls_).first(place)) {
      if (earlier.now > phase::held) continue;
      for (const access& theirs : in_force(earlier)) {
        const auto conflicts = [&](const access& mine) {
          return mine.overlaps(theirs) && (mine.how != mode::read || theirs.how != mode::read);
        };
        if (std::ranges::any_of(later.accesses, conflicts)) return true;
      }
    }
    return false;
  }

  void settle() {
    for (std::size_t i = 0; i != calls_.size(); ++i) {
      call& each = calls_[i];
      if (each.now == phase::waiting && !is_blocked(each, i))
        each.now = each.what == kind::lease ? phase::held : phase::over;
    }
  }

  static cells cells_of(memory& all, const range& part) {
    return cells(all[part.buffer]).subspan(part.offset, part.count);
  }

  static findings look(memory& all, const call& made) {
    findings found;
    for (const access& used : made.accesses) {
      if (used.how == mode::overwrite) continue;
      for (const cell& each : cells_of(all, used)) {
        found.marked = found.marked || each.marked;
        found.bytes.push_back(each.value);
      }
    }
    return found;
  }

  static void write(memory& all, const call& made) {
    const auto of_mode = [&](mode how) {
      std::vector<cells> found;
      for (const access& used : made.accesses) {
        if (used.how == how) found.push_back(cells_of(all, used));
      }
      return found;
    };
    const auto mix = [&](cells to, cells from) {
      for (std::size_t i = 0; i != to.size(); ++i) {
        const std::optional<octet> added = from.empty() ? cell().value : from[i % from.size()].value;
        std::optional<octet>& value = to[i].value;
        value = value && added ? std::optional(static_cast<octet>((*value * 3) + *added + made.salt))
                               : std::nullopt;
      }
    };
    do_work(of_mode(mode::read), of_mode(mode::write), of_mode(mode::overwrite), mix,
            [&](cells to) { std::ranges::fill(to, cell{made.salt}); });
  }

  static void run(memory& all, const call& made) {
    if (made.what == kind::clear_error) {
      for (cell& each : cells_of(all, made.accesses.front())) each.marked = false;
      return;
    }
    const bool is_entered = made.now != phase::cancelled && !look(all, made).marked;
    if (is_entered && !made.throws) write(all, made);
    for (const access& used : made.accesses) {
      const bool is_spared = made.droppable && used.how == mode::write;
      const bool fails = is_entered ? made.throws || used.unwound : !is_spared;
      if (fails && used.how != mode::read) std::ranges::fill(cells_of(all, used), cell{std::nullopt, true});
    }
  }

  std::size_t buffers_;
  std::size_t length_;
  std::vector<call> calls_;
};

}  // namespace tasuki::testing::byte_model
