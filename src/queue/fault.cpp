#include "queue/fault.hpp"

#include <mutex>
#include <utility>

#include "queue/describe.hpp"
#include "queue/engine.hpp"
#include "queue/waiting.hpp"
#include "queue/workers.hpp"

namespace tasuki::detail {

void fault_state::declare(const failure& why) {
  const std::lock_guard lock(guard_);
  if (lost()) return;
  report_ = {.ok = false, .reason = why.text};
  for (const auto& each : engine_.lanes) {
    const std::uint64_t done = done_before_.emplace_back(each->done());
    each->for_each_job([&](task& job, std::uint64_t sequence) {
      if (sequence > done) report_.jobs_in_flight.push_back(describe_fully(job));
      return true;
    });
  }
  engine_.device->halt();
  lost_ = true;
  post_handlers();
  engine_.completer.hurry();
}

void fault_state::deal_with_loss() {
  if (!lost() || std::exchange(dealt_with_, true)) return;
  engine_.doom_queued_jobs(errc::device_lost);
  engine_.lanes.poll_all();
  wake_sleepers(&engine_);
}

/// Needs the guard.
void fault_state::post_handlers() {
  for (auto& each : std::exchange(handlers_, {})) {
    post_callback(engine_.shared_from_this(), priority::urgent,
                  [this, call = std::move(each)] { call(report_); });
  }
}

void fault_state::add_handler(unique_function<const health_report&> handler) {
  const std::lock_guard lock(guard_);
  handlers_.push_back(std::move(handler));
  if (lost()) post_handlers();
}

void fault_state::drop_handlers() {
  decltype(handlers_) dropped;  // users' destructors run after the lock is gone
  const std::lock_guard lock(guard_);
  dropped.swap(handlers_);
}

}  // namespace tasuki::detail
