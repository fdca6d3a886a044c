#include "sched/workers.hpp"

#include "sched/thread_record.hpp"
#include "sync/parallel.hpp"
#include "sync/polling.hpp"

namespace tasuki::detail {
namespace {

/// oneTBB gets only a ticket per item, and each ticket runs whichever item is first. That is what lets urgent
/// ones pass. A ticket cannot be taken back, so that of an item which is removed serves the next.
struct worker_queue {
  ready_queue items;
  atomic<std::size_t> spare_tickets{0};
};

void use_ticket() {
  const process::activity busy;
  if (!busy) return;
  auto& queue = immortal<worker_queue>();
  runnable_ptr item;
  poll_until([&] { return (item = queue.items.pop()) || try_decrement(queue.spare_tickets); });
  if (!item) return;
  thread_record& self = this_thread("worker");  // its own name is that of whichever thread spawned it
  wake_set none;
  item->run(none);
  item.reset();
  self.keeps_alive = 0;
}

void as_worker_of(const workers& runtime, function_ref<> work) {
  thread_record& self = this_thread();
  self.serving = &runtime;
  self.is_worker = true;
  work();
  self.serving = nullptr;
  self.is_worker = false;
}

}  // namespace

class workers::callback final : public runnable {
 public:
  callback(workers& owner, keepalive runtime, unique_function<> work, group_id own) noexcept
      : owner_(owner), runtime_(std::move(runtime)), work_(std::move(work)) {
    set_group(own);
  }

  void wake() noexcept override {}

  void run(wake_set& /*ready*/) override {
    as_worker_of(owner_, [this] {
      --owner_.callbacks_waiting_;
      owner_.run_now(work_);
      work_ = {};  // destructors are users' code too
    });
    // Not while it runs: `then` may post one after the destructor has stopped looking for deadlocks.
    this_thread().keeps_alive = owner_.runtime_number_;
    owner_.gate_.leave();
  }

 private:
  workers& owner_;
  keepalive runtime_;
  unique_function<> work_;
};

void workers::post(runnable& job, priority level) {
  auto& [items, spare_tickets] = immortal<worker_queue>();
  items.push(job, level);
  if (!try_decrement(spare_tickets) && !process::exiting()) parallel::enqueue(use_ticket);
}

bool workers::remove(runnable& job, priority level) noexcept {
  auto& [items, spare_tickets] = immortal<worker_queue>();
  if (!items.remove(job, level)) return false;
  ++spare_tickets;
  return true;
}

void workers::serve(function_ref<> work) const {
  this_thread().keeps_alive = runtime_number_;  // before the job can count as ended
  as_worker_of(*this, work);
}

runnable_ptr workers::make_callback(keepalive runtime, unique_function<> work, group_id group) {
  gate_.add();
  ++callbacks_waiting_;
  return counted::adopt<runnable>(new callback(*this, std::move(runtime), std::move(work), group));
}

void workers::withdraw_callback(runnable& unwanted, priority level) noexcept {
  if (!remove(unwanted, level)) return;
  --callbacks_waiting_;
  gate_.leave();
}

void workers::run_now(const unique_function<>& work) {
  try {
    work();
  } catch (...) {
    errors.add();
    const std::string text = current_exception_text();
    on_error_(std::make_shared<const failure>(errc::job_failed, "a callback threw: " + text,
                                              std::current_exception()));
    const lock_guard lock(guard_);
    last_error_ = text;
  }
}

void workers::await_release() const {
  for (const thread_ptr& each : all_threads().all()) {
    poll_until([&] { return each->keeps_alive.load() != runtime_number_ || process::exiting(); });
  }
}

std::string workers::last_error() {
  const lock_guard lock(guard_);
  return last_error_;
}

}  // namespace tasuki::detail
