#pragma once

#include <atomic>
#include <boost/container/small_vector.hpp>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "queue/obstacle.hpp"
#include "queue/task.hpp"

namespace tasuki::detail {

/// Gets tasks the memory that they need, and keeps those that must wait for it in order. Thread-safe.
///
/// A caller that holds nothing waits its turn. A task that others may be waiting for takes memory whenever it
/// fits, because its end may be just what the first in line needs.
class memory_line {
 public:
  explicit memory_line(engine& owner) noexcept : engine_(owner) {}

  [[nodiscard]] bool empty() const noexcept { return empty_.load(); }

  /// For the task's driver. Throws `out_of_memory` if waiting would not help. After an obstacle the task is in
  /// the line, until a later call succeeds or it leaves.
  obstacle provide(task& needy) {
    if (!needy.has_memory && needy.runs_on() == side::device && !needy.awaits_memory.load()) {
      const auto is_there = [](const hold& each) { return !each.buffer->data.home(side::device).missing(); };
      needy.has_memory = std::ranges::all_of(needy.holds, is_there);
    }
    return needy.has_memory ? obstacle{} : provide_missing(needy);
  }
  void park(task& needy);
  void leave(task& needy);

  /// Resumes the tasks that would now succeed, or fail for good.
  void serve();

  struct need {
    side which;
    heap::forecast forecast;  ///< For all of its staging, shared or not.
    std::vector<window_key> staging;
  };
  [[nodiscard]] std::optional<need> need_of(const task& needy);
  /// The figures, or nothing if the task is not in the line.
  [[nodiscard]] std::string shortage_of(const task& needy);
  [[nodiscard]] std::vector<task_ptr> tasks();

 private:
  using region_list = boost::container::small_vector<region*, 4>;
  /// Staging is shared, so a task that kept its part while it waited could be keeping the very bytes that it or
  /// an earlier task waits for. It lets go, and a window that nobody allocates stands in for each.
  struct stand_in {
    window_key key;
    window_ptr size;
    std::weak_ptr<window> shared{};  // while others keep this one, the task needs none of its own
  };
  struct entry {
    task_ptr needy;
    side which;
    region_list copies;  // valid, because a task leaves before it lets go of its buffers
    bool waits_its_turn;
    std::vector<stand_in> staging{};
    bool parked = false;

    [[nodiscard]] region_list regions(bool counting_on_others) const;
  };

  /// What one attempt asks for. The holds get their windows only when the task has left the line, so that the
  /// wait analysis never takes bytes that it is about to let go of for stuck behind it.
  struct wants {
    region_list copies;
    boost::container::small_vector<std::pair<hold*, std::vector<window_ptr>>, 2> staging;

    explicit wants(task& needy);
    [[nodiscard]] region_list missing() const;
  };

  obstacle provide_missing(task& needy);
  void join(entry waiting, const wants& wanted, heap::outlook verdict);
  void offer_staging(const wants& wanted);
  heap::outlook attempt(const task& needy, heap::regions wanted, bool waits_its_turn);

  engine& engine_;
  mutex guard_;
  std::map<std::uint64_t, entry> entries_;  // by ticket
  std::uint64_t last_ticket_ = 0;
  std::atomic<bool> empty_{true};
};

}  // namespace tasuki::detail
