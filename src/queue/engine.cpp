#include "queue/engine.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "backend/checking/checking_backend.hpp"
#include "base/parallel.hpp"
#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "queue/endings.hpp"
#include "queue/trace.hpp"
#include "queue/waiting.hpp"

namespace tasuki::detail {
namespace {

std::atomic<std::uint64_t> last_runtime_number{0};

options checked(options settings) {
  check_range("options::max_pending_jobs", settings.max_pending_jobs, 1, SIZE_MAX);
  check_range("options::max_streams", settings.max_streams, 1, 1024);
  check_range("options::max_jobs_per_stream", settings.max_jobs_per_stream, 1, 4096);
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
    : number(++last_runtime_number),
      settings(checked),
      device(std::move(backend_to_use)),
      checker(checked.check ? static_cast<checking_backend*>(device.get()) : nullptr),
      info(device->info()),
      memory(*device, settings, [this] { memory_waits.serve(); }),
      queue_room(settings.max_pending_jobs) {
  device->on_reset([this](const failure& why) { fault.declare(why); });
}

engine::~engine() { device->on_reset(nullptr); }

std::shared_ptr<engine> engine::start(const options& settings, std::unique_ptr<backend> device) {
  if (process::exiting()) process::refuse_for_exit();
  const options valid = checked(settings);
  trace::start();
  parallel::start();
  std::shared_ptr<engine> made;
  try {
    if (!device) device = make_backend(valid.backend, valid.device);
    if (valid.check) device = std::make_unique<checking_backend>(std::move(device), valid.jitter_seed);
    made.reset(new engine(valid, std::move(device)), destroy);
  } catch (const failure& why) {
    if (why.code != errc::job_failed) throw;
    throw failure(errc::device_lost, "the device cannot be started: " + why.text);
  }
  process::watch(on_exit);  // after CUDA has registered its own exit handler, so that ours runs before it

  scope_exit stop_threads([&] { made->stop(); });
  made->shares_ = shares(made);
  made->timer.start();
  made->completer.start();
  made->dispatch.start(valid.dispatchers);
  stop_threads.dismiss();
  return made;
}

void engine::check_open() const {
  if (process::exiting()) process::refuse_for_exit();
  if (admissions.closed()) throw failure(errc::shut_down, "the runtime has been shut down");
  fault.check();
}

void engine::admit(const thread_record& caller) {
  check_open();
  if (!admissions.enter(caller.number)) throw failure(errc::shut_down, "the runtime has been shut down");
  // If the runtime is a static object, its destructor was registered after the constructor's exit handler, and
  // would wait for work that `exit` may abandon.
  if (!used_.load() && !used_.exchange(true)) process::watch(on_exit);
}

std::uint32_t engine::next_number(thread_record& caller) noexcept {
  constexpr std::uint32_t run = 100;
  auto& [of_runtime, last, left] = caller.job_numbers;
  if (of_runtime != number || left == 0) [[unlikely]]
    caller.job_numbers = {number, last_number_.fetch_add(run), run};
  --left;
  return ++last;
}

void engine::reclaim() {
  lanes.poll_all();
  lanes.retire_known();  // a lane looks idle before the thread that retires its last job has freed the memory
  spares.clear();
}

void engine::doom_queued_jobs(errc reason, std::vector<task_ptr> with_them) {
  fate_of_queued = reason;
  for (task_ptr& job : queue_room.jobs.all()) with_them.push_back(std::move(job));
  doom_all(with_them, reason);
}

void engine::stop() {
  dispatch.stop();
  completer.stop();
  timer.stop();
  lanes.drop_stalled();
  spares.clear();
  memory.trim();
  fault.drop_handlers();
  unseen.set_handler({});
  unseen.print_left_out();
  shares_ = {};
}

}  // namespace tasuki::detail
