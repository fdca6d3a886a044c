#pragma once

#include <functional>
#include <memory>
#include <tasuki/options.hpp>
#include <vector>

#include "stream/owned_streams.hpp"
#include "stream/stream_slot.hpp"

namespace tasuki::detail {

/// What the choice of a stream depends on.
struct stream_request {
  const fence_set& predecessors;
  priority level = priority::normal;
  bool runs_kernels = true;         ///< Otherwise it only copies.
  owned_streams* caller = nullptr;  ///< Null for work from the queue.
  std::uintptr_t stalls_for = 0;    ///< As in `call_options`.
  retry_line* came_from = nullptr;  ///< The line that it has just been woken from.
  const waiter* queued = nullptr;   ///< Itself, if a dispatcher runs it.
  time_point called{};              ///< For a launch.

  [[nodiscard]] bool is_launch() const noexcept { return runs_kernels && caller != nullptr; }
};

/// One member is set.
struct stream_choice {
  stream_slot* taken = nullptr;
  fence room_after{};              ///< The stream that it belongs on is full until then.
  retry_line* stall_in = nullptr;  ///< It is to wait there, and at the front if it came from there.
};

/// All of a runtime's streams, and the choice among them. Thread-safe.
///
/// A thread launches on a stream of its own while there are enough, and loses it if it is idle when another
/// needs one. Everything else borrows a stream that no other thread owns, chosen so that it does not end up
/// behind unrelated work. Low numbers are preferred throughout, because the device spreads streams over only a
/// few hardware queues.
class stream_pool {
 public:
  /// `after_retiring` is called whenever some work has been completed.
  stream_pool(backend& device, const options& settings, device_health& health, drain_gate& work,
              std::function<void()> after_retiring);
  stream_pool(const stream_pool&) = delete;
  stream_pool& operator=(const stream_pool&) = delete;
  ~stream_pool();

  [[nodiscard]] auto begin() noexcept { return slots_.begin(); }
  [[nodiscard]] auto end() noexcept { return slots_.end(); }
  [[nodiscard]] std::size_t size() const noexcept { return slots_.size(); }
  [[nodiscard]] bool contains(const stream_slot& asked) const noexcept {
    return asked.index() < size() && slots_[asked.index()].get() == &asked;
  }

  stream_slot& of(fence position) noexcept { return *slots_[position.slot()]; }

  /// By what is known already, with no driver call.
  [[nodiscard]] bool is_done(fence position) noexcept { return of(position).done() >= position.sequence(); }
  bool poll(fence position) { return of(position).poll(position.sequence()); }
  void want(fence position) noexcept { of(position).want(position.sequence()); }
  void poll_all();
  void retire_known();

  /// Whether all work is known to have ended, and none is being enqueued.
  [[nodiscard]] bool is_quiet() const noexcept;

  /// For the thread that has taken `on`.
  void follow(stream_slot& on, const fence_set& predecessors) {
    for (const fence each : predecessors) on.follow(of(each), each.sequence());
  }

  /// The stream on which that thread launches at normal priority, whatever the work follows. Null if it has
  /// none.
  stream_slot* own_slot(const owned_streams& thread) noexcept {
    const std::size_t index = thread.slot_among(*owners_);
    return index != owned_streams::none ? slots_[index].get() : nullptr;
  }

  stream_choice take(const stream_request& request);

  /// For a copy that depends on nothing and cannot be put off: an idle stream, or one kept for such copies.
  stream_slot& take_for_write_back(const owned_streams& thread);

  /// The one that is kept for them.
  stream_slot& take_last();

  /// For a wait on another code's stream that cannot be put off, and so stands in no line. It polls while all
  /// that can be borrowed are full.
  stream_slot& take_to_follow(priority level, std::uintptr_t stalls_for);

  /// Waits where `take` has said.
  void stall(waiter& stalled, retry_line& in, bool came_back, bool is_queued);

  void give_back(stream_slot& taken);

  /// Wakes one that waits for this stream, if it can take one now. That one wakes the next when it has chosen.
  void offer(stream_slot& available);

  /// The same for every stream. True if any were waiting.
  bool offer_all();

  /// `is_done`, for the layer below.
  struct done_by_now {
    bool operator()(fence position) const noexcept { return streams.is_done(position); }
    stream_pool& streams;
  };
  const done_by_now known_done{*this};

  poll_requests poller;
  wake_tree wakes;

 private:
  struct group {
    std::size_t first = 0;
    std::size_t end = 0;
    atomic<std::size_t> turn{0};
    retry_line stalled;
  };

  [[nodiscard]] bool is_unowned(const stream_slot& asked) const noexcept;
  stream_slot* adopt(owned_streams& thread);
  stream_slot* adopt_unowned(owned_streams& thread);
  stream_choice choose(const stream_request& request);
  stream_choice borrow(const stream_request& request, stream_slot* own);
  stream_choice take_behind_predecessor(const stream_request& request, const group& among,
                                        const stream_slot* own);
  stream_slot* find_blocked_alike(const stream_request& request, const group& among);
  stream_slot* take_idle(const group& among);
  stream_slot* take_from_owner(duration idle_for);
  stream_slot* take_any(group& among);
  void offer_to(retry_line& general, stream_slot& available);

  stream_context shared_;
  group normal_;
  group urgent_;
  std::size_t max_owned_;
  std::shared_ptr<stream_owners> owners_;
  std::shared_ptr<std::uint64_t> flag_words_;
  std::vector<std::unique_ptr<stream_slot>> slots_;  // normal, urgent, and last the one for write-backs
};

}  // namespace tasuki::detail
