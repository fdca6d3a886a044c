#include "programs/model.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <span>
#include <unordered_set>
#include <utility>
#include <vector>

#include "machine/failure.hpp"
#include "programs/work.hpp"

namespace sim {
namespace {

using tasuki::errc;

constexpr errc success{};

bool is_excused(const call& ended, const excuses& so_far) {
  switch (*ended.outcome) {
    case errc::busy:
    case errc::overloaded:
      return ended.tries;
    case errc::timed_out:
      return ended.limit && now() >= ended.began_at + *ended.limit;
    case errc::cancelled:
      return ended.next == sequel::cancel || (ended.stoppable && so_far.stop_requested) ||
             so_far.shutdown_cancels;
    case errc::would_deadlock:
      return so_far.has_deadlock;
    case errc::job_failed:
      return (ended.throws && ended.entered) || so_far.driver_failed;
    case errc::dependency_failed:
      return true;  // the history decides
    case errc::device_lost:
      return so_far.device_lost;
    case errc::out_of_memory:
      return ended.may_not_fit || so_far.memory_is_short || so_far.driver_failed;
    case errc::shut_down:
      return ended.got_job ? so_far.destroyed_behind_lease : so_far.shutting_down;
    default:
      return false;
  }
}

/// Whether the outcome comes from the driver or from memory, which can strike at any stage of a call.
bool was_struck(const call& ended) {
  if (ended.outcome == errc::job_failed) return !(ended.throws && ended.entered);
  return ended.outcome == errc::device_lost || ended.outcome == errc::out_of_memory;
}

/// What a call does to the cells of an access that writes.
enum class effect : std::uint8_t { none, write, mark, mark_unless_droppable };

std::vector<effect> possible_effects(const call& ended, const excuses& so_far) {
  using enum effect;
  // A call gets its memory before it changes anything, but a copy may get some for each chunk.
  const bool lacked_memory = ended.outcome == errc::out_of_memory && !is_copy(ended.what);
  if (was_struck(ended) && !lacked_memory) {
    const bool may_have_written = ended.digest || is_graph(ended.what) || is_copy(ended.what);
    return may_have_written ? std::vector{none, write, mark} : std::vector{none, mark};
  }
  // The copy back to the device, at the end of a host's turn, has only the buffer to tell of its failure. So
  // has the end of the device's.
  const bool may_fail_later =
      (is_on_host(ended.what) || ended.what == verb::lease_on) && (so_far.driver_failed || so_far.device_lost);
  if (ended.outcome == success) return may_fail_later ? std::vector{write, mark} : std::vector{write};
  if (ended.outcome == errc::job_failed) return {mark};
  const bool was_job = ended.got_job || (is_launch(ended.what) && ended.outcome == errc::dependency_failed);
  return {was_job ? mark_unless_droppable : none};
}

/// The buffers as they would be if the calls ran one at a time.
class contents {
 public:
  /// Whether the call would have had its outcome here.
  [[nodiscard]] bool explains(const call& ended) const {
    const bool follows_failure = ended.after != nullptr && ended.after->outcome != success;
    if (ended.outcome == errc::dependency_failed) return follows_failure || finds_mark(ended);
    if (was_struck(ended) || (ended.outcome != success && ended.outcome != errc::job_failed)) return true;
    if (follows_failure && ended.after->outcome != errc::device_lost) return false;
    return !finds_mark(ended) && (!ended.digest || ended.digest == digest_for(ended));
  }

  /// All that the call may leave behind. Each access has its own fate, since one buffer's copy can fail alone.
  [[nodiscard]] std::vector<contents> after(const call& ended, std::span<const effect> possible) const {
    std::vector<contents> states;
    if (ended.what != verb::clear_error) {
      add_fates(ended, ended.accesses, possible, digest_for(ended), states);
      return states;
    }
    states.push_back(*this);
    if (ended.outcome != success) return states;
    for (cell& each : states.front().cells_of(ended.accesses.front())) each.marked = false;
    return states;
  }

  [[nodiscard]] std::uint64_t hash() const noexcept {
    std::uint64_t sum = 0;
    for (const auto& buffer : cells_) {
      for (const cell& each : buffer)
        sum = mix(sum, each.value ? *each.value : UINT64_MAX - (each.marked ? 1 : 0));
    }
    return sum;
  }

 private:
  struct cell {
    std::optional<word> value = 0;  ///< A failure leaves any bytes, which `clear_error` then shows.
    bool marked = false;
  };

  [[nodiscard]] std::span<cell> cells_of(const access& used) {
    return std::span(cells_[used.buffer]).subspan(used.first_cell, used.cells);
  }

  /// A write is applied before the later accesses' fates and a mark after them, so that a mark wins an overlap.
  void add_fates(const call& ended, std::span<const access> left, std::span<const effect> possible,
                 std::optional<word> digest, std::vector<contents>& states) const {
    if (left.empty()) return states.push_back(*this);
    const access& used = left.front();
    if (used.how == mode::read) return add_fates(ended, left.subspan(1), possible, digest, states);
    for (const effect what : possible) {
      contents next = *this;
      if (what == effect::write) std::ranges::fill(next.cells_of(used), cell{digest});
      const std::size_t first = states.size();
      next.add_fates(ended, left.subspan(1), possible, digest, states);
      const bool spared = ended.droppable && used.how == mode::write;
      if (what != effect::mark && (what != effect::mark_unless_droppable || spared)) continue;
      for (contents& each : std::span(states).subspan(first))
        std::ranges::fill(each.cells_of(used), cell{std::nullopt, true});
    }
  }

  [[nodiscard]] std::span<const cell> read_by(const access& used) const {
    return std::span(cells_[used.buffer])
        .subspan(used.first_cell, used.how == mode::overwrite ? 0 : used.cells);
  }

  [[nodiscard]] bool finds_mark(const call& made) const {
    return std::ranges::any_of(
        made.accesses, [&](const access& each) { return std::ranges::any_of(read_by(each), &cell::marked); });
  }

  /// A call that has read unknown bytes is taken at its word.
  [[nodiscard]] std::optional<word> digest_for(const call& made) const {
    word digest = made.salt;
    for (const access& used : made.accesses) {
      for (const cell& each : read_by(used)) {
        if (!each.value) return made.digest;
        digest = fold(digest, *each.value);
      }
    }
    return digest;
  }

  std::array<std::array<cell, max_cells>, max_buffers> cells_{};
};

/// Wing and Gong's search for a linearisation, which remembers its dead ends.
class order_search {
 public:
  order_search(const std::deque<call>& calls, const excuses& so_far) : calls_(calls), so_far_(so_far) {}

  /// `placed` has a bit for each call that has led to `state`.
  bool completes(std::uint64_t placed, const contents& state) {
    if (std::cmp_equal(std::popcount(placed), calls_.size())) return true;
    if (!dead_ends_.empty() && dead_ends_.contains(mix(placed, state.hash()))) return false;
    std::size_t end = calls_.size();
    for (std::size_t i = 0; i < end; ++i) {
      const std::uint64_t bit = std::uint64_t{1} << i;
      if ((placed & bit) != 0) continue;
      const call& next = calls_[i];
      end = std::min(end, next.calls_by_return);
      if (!state.explains(next)) {
        furthest_misfit_ = std::max(furthest_misfit_, std::pair(std::popcount(placed), i));
        continue;
      }
      for (const contents& each : state.after(next, possible_effects(next, so_far_))) {
        if (completes(placed | bit, each)) return true;
      }
    }
    dead_ends_.insert(mix(placed, state.hash()));
    return false;
  }

  /// The call at which the longest order ended.
  [[nodiscard]] std::size_t misfit() const noexcept { return furthest_misfit_.second; }

 private:
  const std::deque<call>& calls_;
  const excuses& so_far_;
  std::unordered_set<std::uint64_t> dead_ends_;
  std::pair<int, std::size_t> furthest_misfit_;
};

}  // namespace

void check_outcome(const call& ended, const excuses& so_far) {
  if (ended.outcome == success) {
    if (!ended.digest && leaves_digest(ended.what) && ended.what != verb::lease_on)
      fail("call ", ended.number, " succeeded before its work had ended");
  } else if (!is_excused(ended, so_far)) {
    fail("a false refusal: call ", ended.number, " gave \"", make_error_code(*ended.outcome).message(), '"');
  }
}

void check_history(const std::deque<call>& calls, const excuses& so_far) {
  if (calls.size() > 64) fail("the scenario has made more than 64 calls");
  for (const call& each : calls) {
    const bool may_have_run = each.outcome == success || each.outcome == errc::job_failed || was_struck(each);
    if (each.entered && !may_have_run)
      fail("call ", each.number, " ran, although its error says that it did not");
    if (each.what == verb::lease_on && each.outcome == success && !each.digest && !so_far.device_lost)
      fail("the runtime has gone before the work of call ", each.number, " had ended");
    if (each.cancelled && each.outcome != errc::cancelled)
      fail("`cancel` gave true for call ", each.number, ", which ended otherwise");
    if (each.callbacks != (each.got_job && each.next == sequel::then ? 1U : 0U))
      fail("the callback of call ", each.number, " ran ", each.callbacks, " times");
  }
  order_search search(calls, so_far);
  if (!search.completes(0, {}))
    fail("no order of the calls gives what they saw; the longest ends at call ", search.misfit());
}

}  // namespace sim
