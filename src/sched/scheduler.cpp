#include "sched/scheduler.hpp"

#include <algorithm>
#include <utility>

#include "memory/adoptions.hpp"

namespace tasuki::detail {
namespace {

struct runtime_numbers {
  atomic<std::uint64_t> last{0};
};

[[noreturn]] void refuse_after_shutdown() { throw failure(errc::shut_down, "the runtime has been shut down"); }

}  // namespace

scheduler::scheduler(const options& checked, std::unique_ptr<backend> backend_to_use)
    : number(++immortal<runtime_numbers>().last),
      settings(checked),
      device(std::move(backend_to_use)),
      info(device->info()),
      health([this] { return give_up_device(); }, [this] { announce_loss(); }),
      memory(*device, settings, chores,
             {.on_relief = [this] { memory_waits.serve(), pages.notice_room(); },
              .is_quiet = [this] { return streams.is_quiet(); }}),
      memory_waits(memory, [this] { reclaim(); }),
      room(settings.max_pending_jobs),
      streams(*device, settings, health, gate, [this] { room.serve(); }),
      copies(*device, health, streams, spares),
      pages(memory, streams, copies),
      download_turns(std::max(2U, cores / 2)),
      dispatch(settings.spin),
      host_work(number, gate, [this](const failure_ptr& cause) { unseen.report(cause); }),
      unseen(gate, host_work, [this] { return shared_from_this(); }) {}

void scheduler::start_threads() {
  shares_ = shares(shared_from_this());
  deadlines.start("tasuki-timer");
  chores.start("tasuki-chores");
  dispatch.start(settings.dispatchers);
}

void scheduler::stop_threads() {
  dispatch.stop();
  deadlines.stop();
  chores.stop();
  spares.clear();
  memory.trim();
  unseen.set_handler({});
  unseen.print_left_out();
  shares_ = {};
}

void scheduler::check_open() const {
  if (process::exiting()) process::refuse_for_exit();
  if (gate.closed()) refuse_after_shutdown();
  health.check();
}

void scheduler::admit(const thread_record& caller) {
  check_open();
  if (!gate.enter(caller.number)) refuse_after_shutdown();
  if (!used_.load() && !used_.exchange(true)) [[unlikely]]
    on_first_call();
}

std::uint32_t scheduler::next_number(thread_record& caller) noexcept {
  constexpr std::uint32_t run = 100;
  auto& [of_runtime, last, left] = caller.job_numbers;
  if (of_runtime != number || left == 0) [[unlikely]]
    caller.job_numbers = {number, last_number_.fetch_add(run), run};
  --left;
  return ++last;
}

void scheduler::reclaim() {
  streams.poll_all();
  streams
      .retire_known();  // a stream looks idle before the thread that retires its last job has freed the memory
  spares.clear();
}

// NOLINTNEXTLINE(bugprone-exception-escape): only if the heap fails
void scheduler::clean_up(unique_function<> work) noexcept {
  const no_cancellation uncancellable;
  if (health.lost()) {
    // The jobs of a lost device end without waiting, although their work may still be running.
    work = {std::in_place, [this, late = std::move(work)] {
              while (!device->may_unmap() && !process::exiting()) sleep_for(std::chrono::milliseconds(1));
              late();
            }};
  }
  const process::activity busy;
  // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): as above
  if (!busy) return process::abandon(new std::pair(shared_from_this(), std::move(work)));
  if (!gate.extend()) return host_work.run_now(work);
  workers::post(*host_work.make_callback(shared_from_this(), std::move(work)), priority::urgent);
  gate.leave();
}

void scheduler::destroy_on_device(std::vector<std::shared_ptr<void>>& objects) const {
  auto destroy = [&](stream, const view*) { objects.clear(); };
  try {
    device->run(nullptr, {borrowed_body::of(destroy)});
  } catch (const failure&) {  // NOLINT(bugprone-empty-catch): after a fault they go all the same
  }
}

void scheduler::buffer_ended(tracked_buffer& ended) noexcept {
  observers.tell(&observer::buffer_ends, ended);
  if (ended.is_foreign) adoptions::remove(ended);
  buffers.remove(ended);
  spares.forget(ended.data);
  if (ended.data.is_paged()) pages.forget(ended);
  if (ended.on_release) clean_up(std::move(ended.on_release));
}

}  // namespace tasuki::detail
