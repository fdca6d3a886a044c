#pragma once

#include <cassert>
#include <cstdint>
#include <memory>
#include <span>
#include <stop_token>
#include <tasuki/detail/call.hpp>
#include <vector>

#include "base/short_array.hpp"
#include "sched/job_group.hpp"
#include "sched/obstacle.hpp"
#include "sched/task_state.hpp"

namespace tasuki::detail {

/// Where the ready jobs of one batch kind gather.
class batch_inlet {
 public:
  /// For a job that nobody owns.
  virtual void add(task& job) = 0;

  /// For one that the caller owns and gives up. It has waited for its pages, and must not hold them in the
  /// inbox.
  virtual void send_alone(task& job) = 0;

 protected:
  ~batch_inlet() = default;
};

class member_pool;

using job_callback = unique_function<std::error_code>;

/// One call of a verb, from its arguments to its end. A `job` is a reference to one. Each member follows one of
/// four rules:
///
///  1. It never changes, and any thread may read it.
///  2. It is atomic, and any thread may use it.
///  3. It is the owner's alone; see `task_state`. Once the work is enqueued, the stream is the owner.
///  4. It is behind the guard, which only this class takes. The owner makes the changes that other threads may
///     look at, so the owner reads without it. It comes after a stream slot's lock and before a buffer's.
class task : public job_group, public registered {
 public:
  using flag = task_state::flag;

  static constexpr std::uint32_t no_member = UINT32_MAX;

  /// How far it has come.
  struct progress {
    bool placed = false;
    bool sought_memory = false;
    bool has_memory = false;
    bool copies_started = false;
    bool uses_pages = false;  ///< It is a device job that names an evictable buffer.
    bool met_its_batch = false;
    bool is_in_flight = false;  ///< It has one of its group's places on the device, or waits for one.
    std::uint32_t predecessors_passed = 0;
    stream_slot* taken = nullptr;
    retry_line* stalled_in = nullptr;
    pager::holdings pages;
    std::unique_ptr<stop_callback<std::function<void()>>> stop;
    std::shared_ptr<void> observation;  ///< For the one observer that needs to keep something.
  };

  /// What only queued and batched jobs have. A body with a destructor is destroyed by whoever clears
  /// `disposal_due`.
  struct queued_work {
    owned_body body;
    std::shared_ptr<batch_inlet> kind;
    boost::intrusive_ptr<job_group> parked_with;  ///< The batch whose list it is on.
    timer::key expiry;
  };

  /// What others were waiting for when it finished.
  struct aftermath {
    std::vector<task_ptr> predecessors;
    std::vector<job_callback> callbacks;
  };

  struct claim_status {
    bool leased;
    bool attached;
  };

  static void* operator new(std::size_t bytes) { return this_thread().spare_tasks.take(bytes); }
  static void operator delete(void* block) noexcept { this_thread().spare_tasks.keep(block); }

  void wake() noexcept final;
  bool for_each_job(const std::function<bool(task&)>& visit) final { return visit(*this); }

  // Rule 1.

  /// Valid during the call, and for a lease as long as the task.
  [[nodiscard]] thread_record& caller() const noexcept { return caller_; }
  /// In the order of locking, and then by range. The members that a `buffer_claim` adds follow rule 4.
  [[nodiscard]] std::span<buffer_claim> claims() noexcept { return {claims_.begin(), claims_.end()}; }
  [[nodiscard]] claim_span claims() const noexcept { return {claims_.begin(), claims_.end()}; }
  [[nodiscard]] std::size_t access_count() const noexcept { return accesses_.size(); }

  // Rule 2.

  [[nodiscard]] task_state& state() noexcept { return state_; }
  [[nodiscard]] const task_state& state() const noexcept { return state_; }
  /// Notified of every change that a thread can be waiting for.
  [[nodiscard]] event_count& changed() noexcept { return changed_; }
  [[nodiscard]] memory_queue::ticket& memory_ticket() noexcept { return memory_ticket_; }
  /// The end of its work on the device, once that is enqueued.
  [[nodiscard]] fence position() const noexcept { return position_.load(); }
  /// Who is running its host function or its callable's destructor.
  [[nodiscard]] const thread_record* runner() const noexcept { return runner_.load(); }
  const thread_record* set_runner(const thread_record* thread) noexcept { return runner_.exchange(thread); }
  [[nodiscard]] wait_reason last_wait() const noexcept { return last_wait_.load(); }
  [[nodiscard]] fence last_event() const noexcept { return last_event_.load(); }
  /// Counts its claims that wait. Whoever takes that to zero wakes it.
  [[nodiscard]] atomic<std::uint32_t>& ungranted() noexcept { return ungranted_; }
  void note_wait(wait_reason reason, fence event = {}) noexcept;
  /// Which member of its pool it has been given. Only the pool sets that.
  [[nodiscard]] std::uint32_t member() const noexcept { return member_.load(); }
  void set_member(std::uint32_t index) noexcept { member_ = index; }

  /// Its handles count, and so does the task until it fails. Whoever takes that to zero has a failure that
  /// nobody can ask about, and gets true.
  void add_asker() noexcept { ++askers_; }
  [[nodiscard]] bool drop_asker() noexcept { return --askers_ == 0; }

  /// Asks to hear of its end promptly rather than lazily. Only then is `changed` notified of that.
  void expedite() noexcept;

  /// For whoever has made it ready, and for whoever ends it before it has run.
  void schedule();
  void unschedule() noexcept;

  // Rule 3.

  [[nodiscard]] progress& own() noexcept {
    assert(state_.is_owned());
    return progress_;
  }
  [[nodiscard]] queued_work& work() noexcept {
    assert(state_.is_owned());
    return work_;
  }
  [[nodiscard]] std::span<buffer_access> accesses() noexcept { return {accesses_.begin(), accesses_.end()}; }

  /// As in `task_state`. It also ends the wait that its group counts.
  [[nodiscard]] bool start() noexcept {
    const bool started = state_.start();
    if (started && facts().group && facts().kind != verb::make_buffer) [[unlikely]]
      facts().group->note_wait(facts().created);
    return started;
  }

  /// Sets the accesses' outcomes for a task that ran, or for one that failed with or without running.
  void set_effects(bool failed, bool body_ran) noexcept;

  /// While a launch is counted in the gate the runtime cannot go, and most are destroyed before they leave. So
  /// a launch takes a share only if it lives on. Any thread may read it once the task has finished.
  const std::shared_ptr<scheduler>& keep_runtime();

  // Rule 4, for the owner.

  [[nodiscard]] const std::vector<task_ptr>& after() const noexcept TASUKI_UNANALYSED { return after_; }
  std::vector<task_ptr> take_predecessors();
  /// Null if it has named none, or has left it.
  [[nodiscard]] member_pool* pool() const noexcept TASUKI_UNANALYSED { return pool_.get(); }
  std::shared_ptr<member_pool> exchange_pool(std::shared_ptr<member_pool> named);
  void set_staging(buffer_claim& held, staging_ptr area);
  /// The first cause counts.
  void fail(failure_ptr cause, bool replaces = false);
  /// Says where its work ends, and releases its claims unless it is provisional.
  void publish(fence end, wake_set& ready) noexcept;
  void release_claims(wake_set& ready);
  /// For two tasks that nobody else knows yet. This one's lease lasts until the other, which follows it, has
  /// ended.
  void lend_to(task& user);
  void let_go(buffer_claim& held);
  /// Lets go of its buffers, unless leases have them, calls `last_step` with its outcome, and makes the end
  /// known.
  aftermath finish(void (*last_step)(task&, const failure_ptr&), wake_set& ready);

  // Rule 4, for any thread.

  /// Null for success so far.
  [[nodiscard]] failure_ptr failure_so_far();
  /// Only once it has finished. Null for success.
  [[nodiscard]] const failure_ptr& outcome() const noexcept TASUKI_UNANALYSED { return outcome_; }
  [[nodiscard]] std::vector<task_ptr> predecessors();
  [[nodiscard]] std::shared_ptr<member_pool> shared_pool();
  /// The claims whose buffers it still has.
  [[nodiscard]] std::vector<std::pair<const buffer_claim*, buffer_ptr>> buffers();
  [[nodiscard]] task_ptr borrower();
  /// Whether it has a place in the order.
  [[nodiscard]] bool is_placed();
  [[nodiscard]] staging_ptr staging_of(const buffer_claim& held);
  [[nodiscard]] claim_status status_of(const buffer_claim& held);

  /// A stream can follow a job as soon as that is enqueued. Anything else awaits its end.
  [[nodiscard]] bool may_be_followed_by(const task& follower) const noexcept;
  /// Wakes the follower when that may have become true.
  void add_follower(task& follower);
  /// False if it has finished, and then the callback stays with the caller.
  [[nodiscard]] bool add_callback(job_callback& callback);
  /// The callback that is to destroy its callable, for whoever does that first to withdraw.
  runnable_ptr exchange_disposal(runnable_ptr posted);

  // Rule 4, for leases. Each access has a handle, and a claim lasts until its last has ended.

  void count_leases();
  void detach_lease(buffer_claim& held) noexcept;
  void fail_lease(buffer_claim& held, buffer_access& used, failure_ptr cause);
  /// True for the claim's last, and then it gives the failure of any of them.
  [[nodiscard]] bool end_lease(buffer_claim& held, bool detached, failure_ptr& cause) noexcept;

 protected:
  /// Throws `invalid_argument` for a wrong option, and for a handle that is empty or another runtime's.
  task(scheduler& runtime, const call& request, verb called, thread_record& calling_thread);
  ~task() override = default;

 private:
  /// Up to this many accesses need no memory besides the task's own.
  static constexpr std::size_t few = 3;

  void apply(const call_options& options) TASUKI_UNANALYSED;
  void add_claims(std::span<const flat_access> given);
  void release_claims_locked(fence end, wake_set& ready) TASUKI_REQUIRES(guard_);
  void detach_locked(buffer_claim& held) noexcept TASUKI_REQUIRES(guard_);

  std::shared_ptr<scheduler> kept_runtime_;  // first, because what follows may need the runtime to the last
  thread_record& caller_;
  thread_ptr kept_caller_;
  short_array<buffer_access, few> accesses_;  // in the order of the claims, then by range
  short_array<buffer_claim, few> claims_;

  task_state state_;
  event_count changed_;
  atomic<std::uint32_t> ungranted_{0};
  atomic<std::uint32_t> askers_{2};
  atomic<std::uint32_t> member_{no_member};
  atomic<wait_reason> last_wait_{wait_reason::none};
  atomic<fence> last_event_{fence{}};
  atomic<fence> position_{fence{}};
  atomic<const thread_record*> runner_{nullptr};
  memory_queue::ticket memory_ticket_;

  progress progress_;
  queued_work work_;

  spin_lock guard_;
  std::uint32_t attached_leases_ TASUKI_GUARDED_BY(guard_) = 0;
  std::vector<task_ptr> after_ TASUKI_GUARDED_BY(guard_);
  std::shared_ptr<member_pool> pool_ TASUKI_GUARDED_BY(guard_);
  task_ptr borrower_ TASUKI_GUARDED_BY(guard_);
  wait_list followers_;  // added to and emptied under the guard
  std::vector<job_callback> callbacks_ TASUKI_GUARDED_BY(guard_);
  runnable_ptr disposal_ TASUKI_GUARDED_BY(guard_);
  failure_ptr outcome_ TASUKI_GUARDED_BY(guard_);
};

inline task& owner_of(const claim& place) noexcept { return static_cast<task&>(*place.owner); }

inline std::error_code status_of(const task& ended) {
  return ended.outcome() ? make_error_code(ended.outcome()->code) : std::error_code();
}

}  // namespace tasuki::detail
