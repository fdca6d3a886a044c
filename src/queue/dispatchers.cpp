#include "queue/dispatchers.hpp"

#include <algorithm>

#include "base/scope_exit.hpp"
#include "queue/batches.hpp"
#include "queue/endings.hpp"
#include "queue/engine.hpp"
#include "queue/execution.hpp"
#include "queue/progress.hpp"

namespace tasuki::detail {
namespace {

/// A dispatcher goes straight on with a job that its last one unblocked, which keeps a chain on one core and
/// one stream and saves a wake-up. After this many it lets the others in the queue have a turn.
constexpr int max_in_a_row = 64;

constexpr std::chrono::microseconds max_search(50);

void run_body(task& job, ready_parties& ready) {
  try {
    run_on_device(task_ptr(&job), borrowed_body::of(job.body), ready);
  } catch (...) {  // NOLINT(bugprone-empty-catch): it is the job's outcome now
  }
}

void drive(task& job, ready_parties& ready) {
  if (job.kind == verb::batch) return drive_batch(job, ready);
  if (job.control.begin_driving() && advance_queued(job, obstacle_kind::none) && enter_queued(job)) {
    run_body(job, ready);
  }
}

}  // namespace

void dispatchers::start(std::size_t threads) {
  for (std::size_t i = 0; i != threads; ++i) threads_.emplace_back("tasuki-dispatch", [this] { serve(); });
}

void dispatchers::stop() {
  stopped_ = true;
  work_.ring_all();
  threads_.clear();
  while (try_pop()) {
  }
}

void dispatchers::push(task& ready) {
  if (ready.level == priority::urgent) ++urgent_;
  queue_.push(task_ptr(&ready).detach(), ready.level);
  ++size_;
  wake_one();
  // A job that has ended can still be resumed, and left in the queue it would keep the runtime for ever.
  if (stopped_.load()) try_pop();
}

void dispatchers::wake_one() {
  if (searching_.load() == 0) work_.ring_one();
}

task_ptr dispatchers::try_pop() {
  std::size_t seen = size_.load();
  while (seen != 0 && !size_.compare_exchange_weak(seen, seen - 1)) {
  }
  if (seen == 0) return nullptr;
  void* item = nullptr;
  while (item == nullptr) item = queue_.pop();  // one is ours, though another thread may take any given one
  task_ptr popped(static_cast<task*>(item), false);
  prefetch_to_write(item, sizeof(task));
  if (popped->level == priority::urgent) --urgent_;
  return popped;
}

task_ptr dispatchers::pop() {
  task_ptr found = try_pop();
  const auto found_one = [&] { return (found = try_pop()) != nullptr; };
  if (!found) {
    const scope_exit uncount([&] { --searching_; });
    if (searching_++ == 0) spin_until(clock::now() + std::min(engine_.settings.spin, max_search), found_one);
  }
  if (!found) work_.wait_until(never, [&] { return found_one() || stopped_.load(); });
  // This thread may be long in a body, and others may have counted on its search.
  if (size_.load() != 0) wake_one();
  return found;
}

void dispatchers::serve() {
  while (task_ptr job = pop()) {
    const process::activity busy;
    if (!busy) return;
    for (int in_a_row = 1; job; ++in_a_row) {
      ready_parties ready;
      drive(*job, ready);
      job.reset();
      const bool may_go_on =
          (in_a_row < max_in_a_row || size_.load() == 0) && urgent_.load() == 0 && !process::exiting();
      for (const auto& each : ready) {
        task& unblocked = static_cast<task&>(*each);
        if (!job && may_go_on && unblocked.is_queued() && unblocked.runtime == &engine_) {
          job = &unblocked;
        } else {
          resume(unblocked);
        }
      }
    }
  }
}

}  // namespace tasuki::detail
