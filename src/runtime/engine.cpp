#include "runtime/engine.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "backend/checking/checking_backend.hpp"
#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "inspect/checks.hpp"
#include "inspect/deadlock.hpp"
#include "inspect/race_tool.hpp"
#include "inspect/trace.hpp"
#include "sched/describe.hpp"
#include "sched/endings.hpp"
#include "sched/waiting.hpp"
#include "sync/parallel.hpp"
#include "sync/polling.hpp"

namespace tasuki::detail {
namespace {

options checked(options settings) {
  check_range("options::max_pending_jobs", settings.max_pending_jobs, 1, SIZE_MAX);
  check_range("options::max_streams", settings.max_streams, 1, 1024);
  check_range("options::max_jobs_per_stream", settings.max_jobs_per_stream, 1, 4096);
  check_range("options::urgent_multiprocessors", settings.urgent_multiprocessors, 0, 65'536);
  check_range("options::dispatchers", settings.dispatchers, 0, 256);
  if (settings.spin.count() < 0 || settings.spin > std::chrono::hours(1)) {
    throw failure(errc::invalid_argument, "options::spin must be from 0 to an hour");
  }
  if (settings.dispatchers == 0) settings.dispatchers = std::clamp(process::cores() / 2, 4U, 8U);
  settle_checking(settings);
  return settings;
}

void on_exit() {
  if (this_thread().is_worker || parallel::helps_with_loops()) parallel::prepare_exit_from_tbb();
  wake_sleepers(nullptr);
  // CUDA is about to be torn down, and a call that is inside it then fails or crashes.
  const time_point end = clock::now() + std::chrono::seconds(1);
  for (const thread_ptr& each : all_threads().all()) {
    const std::uint64_t begun = each->calls_begun.load();
    if (each == &this_thread()) continue;
    poll_until([&] { return each->calls_ended.load() >= begun || clock::now() > end; });
  }
  unseen_failures::print_undelivered();
  trace::save();
}

/// Whoever lets go last frees the streams and pools, unless the driver may be gone or is another process's.
void destroy(engine* unused) {
  if (process::forked()) return;
  const process::activity busy;
  if (!busy) return process::abandon(unused);
  const no_cancellation uncancellable;
  delete unused;
}

}  // namespace

engine::engine(const options& checked, std::unique_ptr<backend> backend_to_use)
    : scheduler(checked, std::move(backend_to_use)),
      checker(checked.check ? static_cast<checking_backend*>(device.get()) : nullptr) {
  if (checker != nullptr) start_checking(*this, *checker);
  device->on_reset([this](const failure& why) { health.declare(why); });
}

engine::~engine() { device->on_reset(nullptr); }

std::shared_ptr<engine> engine::start(const options& settings, std::unique_ptr<backend> device) {
  if (process::exiting()) process::refuse_for_exit();
  const options valid = checked(settings);
  std::unique_ptr<observer> tracer = trace::start();
  parallel::start();
  std::shared_ptr<engine> made;
  try {
    if (!device) device = make_backend(valid.backend, valid.device);
    if (valid.urgent_multiprocessors != 0)
      device->reserve_multiprocessors(static_cast<unsigned>(valid.urgent_multiprocessors));
    if (valid.check) device = std::make_unique<checking_backend>(std::move(device), valid.jitter_seed);
    made.reset(new engine(valid, std::move(device)), destroy);
  } catch (const failure& why) {
    if (why.code != errc::job_failed) throw;
    throw failure(errc::device_lost, "the device cannot be started: " + why.text);
  }
  process::watch(on_exit);  // after CUDA has registered its own exit handler, so that ours runs before it

  scope_exit stop_threads([&] { made->stop(); });
  if (tracer) made->observers.add(std::move(tracer));
  if (made->info.kind == backend_kind::cuda) {
    if (auto tool = race_tool_observer()) made->observers.add(std::move(tool));
  }
  made->start_threads();
  made->completer.start();
  stop_threads.dismiss();
  return made;
}

// If the runtime is a static object, its destructor was registered after the constructor's exit handler, and
// would wait for work that `exit` may abandon.
void engine::on_first_call() { process::watch(on_exit); }

void engine::stop() {
  completer.stop();
  stop_threads();
  decltype(loss_handlers_) dropped;  // users' destructors run after the lock is gone
  const lock_guard lock(handlers_guard_);
  dropped.swap(loss_handlers_);
}

// Buffers.

std::size_t engine::checked_size(std::size_t count, std::size_t element_size, const std::string& name,
                                 placement kind) const {
  const auto subject = [&] {
    return concat("buffer", name.empty() ? "" : ' ' + quote(name), " (", count, " elements of size ",
                  element_size, ")");
  };
  if (kind > placement::evictable) throw failure(errc::invalid_argument, subject() + " has no valid placement");
  if (count > SIZE_MAX / element_size)
    throw failure(errc::invalid_argument, "the size of " + subject() + " overflows");
  if (kind == placement::managed && !info.concurrent_managed_access) {
    throw failure(errc::unsupported, subject() +
                                         " cannot be managed: this device lacks concurrent managed access, so "
                                         "a lease would fault whenever any kernel runs");
  }
  return count * element_size;
}

tracked_buffer* engine::make_buffer(buffer_description described) {
  auto* const made = new tracked_buffer(shared_from_this(), memory, std::move(described));
  buffers.add(*made, this_thread().number);
  return made;
}

// Waits.

bool engine::check_for_deadlock(const wait& in) { return deadlock::check(in); }

void engine::end_deadlock_watch() noexcept { deadlock::end_watch(); }

completion::urgency engine::need_for_ends() {
  using enum completion::urgency;
  if (!memory_waits.empty() || pages.has_waiters()) return at_once;
  if (!room.has_waiters()) return none;
  return room.is_small() ? at_once : each_round;
}

// The loss of the device.

std::vector<std::string> engine::give_up_device() {
  std::vector<std::string> in_flight;
  for (const auto& each : streams) {
    const std::uint64_t spared = each->note_loss();
    for_each_job(*each, [&](task& job, std::uint64_t sequence) {
      if (sequence > spared) in_flight.push_back(describe_fully(job));
      return true;
    });
  }
  device->halt();
  return in_flight;
}

/// Any lock may be held here, so the rest is left to the completion thread.
void engine::announce_loss() {
  post_loss_handlers();
  streams.poller.hurry();
}

void engine::deal_with_loss() {
  abort_queued_jobs(*this, errc::device_lost);
  streams.poll_all();
  wake_sleepers(this);
}

void engine::post_loss_handlers() {
  const lock_guard lock(handlers_guard_);
  for (auto& each : std::exchange(loss_handlers_, {})) {
    host_work.post_callback(shared_from_this(), priority::urgent,
                            [this, call = std::move(each)] { call(health.report()); });
  }
}

void engine::add_loss_handler(unique_function<const health_report&> handler) {
  {
    const lock_guard lock(handlers_guard_);
    loss_handlers_.push_back(std::move(handler));
  }
  if (health.lost()) post_loss_handlers();
}

}  // namespace tasuki::detail
