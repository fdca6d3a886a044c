#pragma once

#include <tasuki/options.hpp>

#include "sync/lock_free_queue.hpp"
#include "sync/wait_list.hpp"

namespace tasuki::detail {

/// A waiter that a thread of the library takes further once it has been woken.
class runnable : public waiter {
 public:
  /// Adds the waiters that this lets go on to `ready`, for the caller to wake.
  virtual void run(wake_set& ready) = 0;

 private:
  friend class ready_queue;

  list_hook ready_hook_;
  atomic<const void*> sorted_in_{nullptr};  // written under the lock of the level that it names
};

using runnable_ptr = boost::intrusive_ptr<runnable>;

/// What is ready to run, with a reference to each. Urgent ones go first, but normal ones get one turn in nine.
/// Within a priority groups take turns, and each one's are in order. Thread-safe.
///
/// Without groups, pushing and popping take no lock. A lock-free queue has no turns, and nothing can leave its
/// middle. So for those, what is there first moves to an ordinary list, which is then popped first.
class ready_queue {
 public:
  ready_queue() = default;
  ready_queue(const ready_queue&) = delete;
  ready_queue& operator=(const ready_queue&) = delete;
  ~ready_queue() {
    while (pop()) {
    }
  }

  [[nodiscard]] bool empty() const noexcept { return !has_urgent() && normal_.size.load() == 0; }
  [[nodiscard]] bool has_urgent() const noexcept { return urgent_.size.load() != 0; }

  /// Whether it surely has nothing urgent, and nothing of a group.
  [[nodiscard]] bool is_plain() const noexcept { return !has_urgent() && !normal_.has_sorted.load(); }

  void push(runnable& ready, priority level);

  /// Null if there is none.
  runnable_ptr pop() noexcept;

  /// False if it is not here, or is about to be popped. The caller has a reference of its own.
  bool remove(runnable& unwanted, priority level) noexcept;

 private:
  struct fifo {
    explicit fifo(std::size_t first_nodes) : inbox(first_nodes) {}

    lock_free_queue inbox;
    atomic<bool> has_sorted{false};
    mutex guard;
    turns<boost::intrusive::list<runnable,
                                 boost::intrusive::member_hook<runnable, list_hook, &runnable::ready_hook_>>>
        sorted TASUKI_GUARDED_BY(guard);
    /// Changed before a push or pop, so it counts those that no popper has spoken for.
    alignas(cache_line) atomic<std::size_t> size{0};
  };

  fifo& of(priority level) noexcept { return level == priority::urgent ? urgent_ : normal_; }
  static runnable* take_oldest(fifo& from) noexcept;
  static void sort(fifo& into, runnable& ready) TASUKI_REQUIRES(into.guard);
  static void sort_inbox(fifo& of) TASUKI_REQUIRES(of.guard);
  bool is_normals_turn() noexcept;

  fifo urgent_{16};
  fifo normal_{256};
  atomic<unsigned> contested_{0};  // pops that have found both priorities, since one found only normal ones
};

}  // namespace tasuki::detail
