#pragma once

#include <deque>
#include <memory>

#include "queue/lane.hpp"
#include "queue/obstacle.hpp"

namespace tasuki::detail {

/// All of a runtime's lanes, and the choice among them. Thread-safe.
///
/// A thread launches on a lane of its own while there are enough. Everything else borrows a lane that no other
/// thread owns, chosen so that it does not end up behind unrelated work. Low numbers are preferred throughout,
/// because the device spreads streams over only a few hardware queues.
class lane_pool {
 public:
  explicit lane_pool(engine& owner);
  lane_pool(const lane_pool&) = delete;
  lane_pool& operator=(const lane_pool&) = delete;
  ~lane_pool();

  [[nodiscard]] auto begin() noexcept { return lanes_.begin(); }
  [[nodiscard]] auto end() noexcept { return lanes_.end(); }
  [[nodiscard]] std::size_t size() const noexcept { return lanes_.size(); }
  lane& of(mark position) noexcept { return *lanes_[position.lane()]; }

  /// By what is known already, with no driver call.
  [[nodiscard]] bool is_done(mark position) noexcept { return of(position).done() >= position.sequence(); }
  bool poll(mark position) { return of(position).poll(position.sequence()); }
  void poll_all();
  void retire_known();

  /// Sets `taker.taken_lane`, for work that must follow `predecessors`, or says what to wait for.
  obstacle take(task& taker, const mark_set& predecessors);

  /// Whether the task goes on its thread's own lane, if that has one.
  static bool belongs_on_own_lane(const task& taker) noexcept {
    return taker.kind == verb::launch && taker.level == priority::normal && taker.stalls_for == 0;
  }
  /// Null if the thread has none.
  lane* own_lane(thread_record& thread) noexcept;

  /// For a copy that depends on nothing and cannot be put off: an idle lane, or one kept for such copies alone.
  lane& take_for_write_back();

  void give_back(lane& taken);

  /// Resumes a task that waits for this lane, if it can take one now.
  void offer(lane& available);
  /// The same for every lane. True if tasks were waiting.
  bool offer_all();

  void drop_stalled();

 private:
  struct group {
    std::size_t first = 0;
    std::size_t end = 0;
    std::atomic<std::size_t> turn{0};
    stall_line stalled;
  };

  void offer_to_stalled(lane& available);
  lane* adopt_lane(thread_record& thread);
  [[nodiscard]] bool is_unowned(const lane& asked) const noexcept;
  static bool is_crowded(const group& among, std::size_t busy) noexcept;
  static bool take_with_room(lane& wanted);
  obstacle take_tail(task& taker, const group& among, const lane* own, const mark_set& predecessors);
  lane* find_blocked_with(const group& among, const mark_set& predecessors);
  lane* take_stalled_like(const group& among, std::uintptr_t stalls_for);
  lane* take_known_idle(const group& among);
  lane* take_idle(const group& among);
  lane* take_any(group& among);
  obstacle borrow(task& taker, const mark_set& predecessors, const stall_line* came_from);

  group normal_;
  group urgent_;
  std::size_t max_owned_;
  std::shared_ptr<lane_titles> titles_;
  std::shared_ptr<std::uint64_t> flag_words_;
  std::vector<std::unique_ptr<lane>> lanes_;  // normal, urgent, and last the one for write-backs
};

}  // namespace tasuki::detail
