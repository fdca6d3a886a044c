#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "backend/backend.hpp"
#include "order/fence.hpp"
#include "stream/device_health.hpp"
#include "stream/end_flags.hpp"
#include "stream/poll_requests.hpp"
#include "sync/drain_gate.hpp"
#include "sync/retry_line.hpp"
#include "sync/wake_tree.hpp"

namespace tasuki::detail {

class stream_slot;

/// Whatever one fence ends. It keeps itself alive until it is completed.
class submission {
 public:
  /// Called once, with no lock held, after the stream's earlier ones. `lost` says that the device was lost
  /// before the work was known to have ended. It adds those whom it would wake to `ready`.
  virtual void complete(bool lost, wake_set& ready) noexcept = 0;

 protected:
  ~submission() = default;
};

/// What all the streams of a runtime share.
struct stream_context {
  backend& device;
  device_health& health;
  poll_requests& poller;
  drain_gate& work;  ///< Counts each fence until it has been retired.
  wake_tree& wakes;
  std::function<void(stream_slot&)> after_retiring;
};

/// A stream and a ring of events. Each submission or run of copies ends with an event, whose number makes a
/// `fence`.
///
///  1. One thread at a time has taken the slot, and only that one enqueues on it. Any thread may poll it.
///  2. completed <= retired <= done <= recorded. An entry of the ring is reused only when retired.
///  3. A thread that is slow to use an entry's event may find it recorded again. That stands for later work
///     that is also enqueued already, so it can wait too long but never too little, and never in a cycle.
class stream_slot {
 public:
  struct shape {
    std::size_t index;
    std::size_t slots;  ///< Of the runtime.
    std::size_t max_jobs;
    priority level = priority::normal;
    std::uint64_t* flag_words = nullptr;
  };

  stream_slot(const stream_context& shared, const shape& given);

  [[nodiscard]] std::size_t index() const noexcept { return index_; }
  [[nodiscard]] stream_id stream() const noexcept { return stream_; }
  [[nodiscard]] int multiprocessors_kept_from() const noexcept { return multiprocessors_kept_from_; }

  [[nodiscard]] std::uint64_t recorded() const noexcept { return recorded_.load(); }
  [[nodiscard]] std::uint64_t done() const noexcept { return done_.load(); }
  [[nodiscard]] std::uint64_t retired() const noexcept { return retired_.load(); }
  [[nodiscard]] bool idle() const noexcept { return retired() == recorded(); }
  [[nodiscard]] std::uint64_t event_waits() const noexcept { return event_waits_.load(); }

  [[nodiscard]] std::size_t jobs_in_flight() const noexcept {
    const std::uint64_t ended = jobs_retired_.load();
    return jobs_published_.load() - ended;
  }

  /// For one more job and its copies.
  [[nodiscard]] bool has_room() const noexcept {
    const std::uint64_t ended = retired();
    return jobs_in_flight() < max_jobs_ && recorded() - ended + events_per_job <= last_entry_ + 1;
  }

  [[nodiscard]] bool try_take() noexcept;

  /// The release pairs with `try_take`. A waiter that stalls at this very moment is left to the completion
  /// thread.
  void give_back() noexcept { taken_.store(false, std::memory_order_release); }
  [[nodiscard]] bool taken() const noexcept { return taken_.load(); }

  /// When the thread that owns it last launched on it.
  [[nodiscard]] time_point last_launch() const noexcept { return last_launch_.load(); }
  void note_launch(time_point called) noexcept { last_launch_.store(called, std::memory_order_relaxed); }

  /// Whether new work here comes after `earlier` anyway.
  [[nodiscard]] bool follows(fence earlier) const noexcept;

  // For the thread that has taken the slot.

  /// Makes later work wait for an event of another slot, unless that is needless.
  void follow(stream_slot& other, std::uint64_t sequence);

  /// The same for a slot of another runtime on the same kind of backend.
  void follow_foreign(stream_slot& other, std::uint64_t sequence);

  /// Keeps these until the next event has happened. Shared objects go first.
  void retain(boost::intrusive_ptr<const counted> used);
  void retain(std::shared_ptr<const void> used);

  /// Holds later work on `behind` until the work now on `ahead` has ended. One of them is another code's
  /// stream.
  void bridge(stream_id ahead, stream_id behind);

  /// Records the next event. It cannot fail: if the backend refuses, the stream is drained instead, and failing
  /// that the device is lost. `ended` is null after copies. Otherwise it passes its count in the gate on.
  fence record(submission* ended) noexcept;

  // For any thread.

  /// Whether the event has happened. It retires nothing, so that a waiter can go on at once.
  bool has_reached(std::uint64_t sequence);

  /// The same for a thread that will look again: false while another is asking the device about that event,
  /// or while its flags are down, because each query slows every launch.
  bool seems_to_have_reached(std::uint64_t sequence);

  /// Retires what is known to have happened, unless another thread is at it.
  void tidy();

  /// The same, and waits until all that has been completed.
  void retire_known();

  /// Asks the device about one event, and retires all up to it if it has happened.
  bool poll(std::uint64_t sequence);

  /// Retires all that has happened.
  void poll();

  /// For a slot that is full. Retires enough for `has_room`, and gives false if too little has happened.
  bool make_room();

  /// Has the completion thread look for that event promptly.
  void want(std::uint64_t sequence) noexcept;
  [[nodiscard]] bool is_wanted() const noexcept { return wanted_.load() > retired(); }

  /// Wakes the watcher when the event is retired, or now if it is.
  void watch(std::uint64_t sequence, waiter& watcher);

  /// For just before the device is lost. Work up to the result is spared.
  std::uint64_t note_loss() noexcept { return done_at_loss_ = done(); }

  /// Visits those in flight, oldest first, with their sequence numbers, until `visit` gives false.
  void for_each_submission(const std::function<bool(submission&, std::uint64_t)>& visit);

  /// Visits only the last up to that sequence number, or if there is none the first after it.
  void visit_nearest(std::uint64_t sequence, const std::function<void(submission&, std::uint64_t)>& visit);

  atomic<std::uintptr_t> stalls_for{0};  ///< As in a request that took it since it was idle.
  retry_line stalled;                    ///< Those who belong behind this stream's work and found it full.
  alignas(cache_line) end_flags flags;

 private:
  static constexpr std::size_t events_per_job = 2;  // one after its uploads, which readers share, and its own

  struct retained {
    boost::container::small_vector<boost::intrusive_ptr<const counted>, 2> counted_objects;
    std::vector<std::shared_ptr<const void>> shared_objects;
  };

  struct load {
    submission* ended = nullptr;
    std::unique_ptr<retained> kept;
  };

  struct entry {
    event_id event = nullptr;
    atomic<bool> in_question{false};
    load carried;  // the taker's until it is recorded, and then guarded
    wait_list watchers;
  };

  entry& entry_for(std::uint64_t sequence) noexcept { return ring_[sequence & last_entry_]; }
  retained& next_retained();
  bool has_happened(std::uint64_t sequence);
  void retire_through(std::uint64_t sequence);
  std::uint64_t retire_some(std::uint64_t up_to);
  void await_completed(std::uint64_t sequence);

  const stream_context& shared_;
  std::size_t index_;
  std::size_t max_jobs_;
  stream_id stream_;
  int multiprocessors_kept_from_;
  event_id bridge_event_ = nullptr;
  std::size_t last_entry_;  // one less than a power of two
  std::vector<entry> ring_;
  // Per slot, the latest fence that this one has waited for. Relaxed, and paired with nothing: its writers are
  // ordered by `taken_`, and other readers use it only as a hint.
  std::vector<atomic<std::uint64_t>> followed_;
  std::uint64_t done_at_loss_ = 0;  // published by the flag of the loss

  alignas(cache_line) atomic<bool> taken_{false};
  atomic<std::uint64_t> recorded_{0};
  atomic<std::uint64_t> jobs_published_{0};
  atomic<std::uint64_t> event_waits_{0};
  atomic<time_point> last_launch_{time_point{}};  // a hint, which pairs with nothing

  alignas(cache_line) mutex guard_;  // for taking entries off the ring
  atomic<std::uint64_t> wanted_{0};
  atomic<std::uint64_t> done_{0};
  atomic<std::uint64_t> retired_{0};
  atomic<std::uint64_t> jobs_retired_{0};
  atomic<std::uint64_t> completed_{0};
  event_count completed_more_;
};

}  // namespace tasuki::detail
