#include "queue/workers.hpp"

#include <mutex>
#include <thread>

#include "base/handover.hpp"
#include "base/parallel.hpp"

namespace tasuki::detail {
namespace {

struct work_item {
  std::shared_ptr<engine> runtime;
  unique_function<> work;
  bool is_callback;
};

/// oneTBB gets only a ticket per item, and each ticket runs whichever item is first. That is what lets urgent
/// ones pass.
handover& items() { return immortal<handover>(); }

void run_counting_errors(engine& runtime, const unique_function<>& work) {
  try {
    work();
  } catch (...) {
    runtime.counts.callback_errors.add();
    const std::string text = current_exception_text();
    runtime.unseen.report(std::make_shared<const failure>(errc::job_failed, "a callback threw: " + text,
                                                          std::current_exception()));
    const std::lock_guard lock(runtime.last_callback_error_guard);
    runtime.last_callback_error = text;
  }
}

/// The jobs of a lost device end without waiting, although their work may still be running.
void run_when_quiet(engine& runtime, const unique_function<>& work) {
  while (!runtime.device->may_unmap() && !process::exiting())
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  work();
}

void run_one() {
  const process::activity busy;
  if (!busy) return;
  void* popped = nullptr;
  while (popped == nullptr) popped = items().pop();
  std::unique_ptr<work_item> item(static_cast<work_item*>(popped));
  engine& runtime = *item->runtime;

  thread_record& self = this_thread("worker");  // its own name is that of whichever thread spawned it
  // Set before the work can count as ended, but not while a callback runs: `then` may post one after the
  // destructor has stopped looking for deadlocks.
  if (!item->is_callback) self.keeps_alive = runtime.number;
  self.serving = &runtime;
  self.is_worker = true;
  if (item->is_callback) --runtime.callbacks_waiting;
  run_counting_errors(runtime, item->work);
  item->work = {};  // destructors are users' code too
  self.serving = nullptr;
  self.is_worker = false;
  if (item->is_callback) {
    self.keeps_alive = runtime.number;
    runtime.admissions.leave();
  }
  item.reset();
  self.keeps_alive = 0;
}

}  // namespace

void post_work(std::shared_ptr<engine> runtime, priority level, unique_function<> work, bool is_callback) {
  if (is_callback) {
    runtime->admissions.add();
    ++runtime->callbacks_waiting;
  }
  items().push(new work_item{std::move(runtime), std::move(work), is_callback}, level);
  if (!process::exiting()) parallel::enqueue(run_one);
}

void wait_for_workers(const engine& runtime) {
  for (const thread_ptr& each : all_threads().all()) {
    poll_until([&] { return each->keeps_alive.load() != runtime.number || process::exiting(); });
  }
}

// NOLINTNEXTLINE(bugprone-exception-escape): only if the heap fails
void clean_up(const std::shared_ptr<engine>& runtime, unique_function<> work) noexcept {
  const no_cancellation uncancellable;
  if (runtime->fault.lost())
    work = {std::in_place, [&lost = *runtime, late = std::move(work)] { run_when_quiet(lost, late); }};
  const process::activity busy;
  if (!busy) return post_work(runtime, priority::urgent, std::move(work), false);  // which keeps it for ever
  if (!runtime->admissions.extend()) return run_counting_errors(*runtime, work);
  post_work(runtime, priority::urgent, std::move(work), true);
  runtime->admissions.leave();
}

}  // namespace tasuki::detail
