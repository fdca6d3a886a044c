#include "programs/world.hpp"

#include <algorithm>
#include <cstdio>
#include <set>
#include <utility>

#include "machine/chance.hpp"
#include "machine/failure.hpp"
#include "machine/journal.hpp"
#include "programs/work.hpp"
#include "sync/parallel.hpp"
#include "sync/process.hpp"

namespace sim {
namespace {

/// Mostly so small that a copy of a buffer is paced, as one piece or as several.
std::size_t draw_piece_bytes(const setup& asked) {
  if (percent(25)) return 0;
  const std::size_t buffer_bytes = asked.cells * asked.words_per_cell * sizeof(word);
  return std::max<std::size_t>(buffer_bytes / one_of<std::size_t>({1, 2, 3, 4, 6, 10}), 1);
}

}  // namespace

tasuki::options draw_options() {
  return {.backend = tasuki::backend_kind::cpu,
          .max_pending_jobs = one_of<std::size_t>({1, 2, 64, 65'536}),
          .max_streams = one_of<std::size_t>({1, 2, 3, 5}),
          .max_jobs_per_stream = one_of<std::size_t>({1, 2, 4}),
          // A pool's first slab is as large as its limit, and the heap fills each block that it gives.
          .max_device_bytes = std::size_t{48} << 10,
          .max_pinned_bytes = std::size_t{16} << 10,
          .dispatchers = between(1, 3),
          .spin = std::chrono::microseconds(one_of({0, 0, 5, 100}))};
}

tasuki::placement draw_placement() {
  using enum tasuki::placement;
  return one_of({mirrored, mirrored, mirrored, device, device, mapped, managed, evictable});
}

page_sizes draw_page_sizes() {
  if (percent(25)) return {};
  return {.device = one_of<std::size_t>({256, 512, 1024}), .pinned = one_of<std::size_t>({0, 256, 512, 1024})};
}

world::world(const setup& asked)
    : device{.copy_piece_bytes = draw_piece_bytes(asked)},
      common_buffers_(asked.buffers),
      cells_(asked.cells),
      members_(asked.members),
      max_pending_jobs_(asked.options.max_pending_jobs),
      page_bytes_(asked.placement == tasuki::placement::evictable ? asked.pages.device : 0),
      room_for_pages_(asked.options.max_device_bytes - asked.ordinary_bytes),
      kind_signals_(percent(50)),
      runtime_(start_runtime(asked.options, asked.pages, device, so_far)) {
  print_scenario = [this] {
    std::printf("the calls:\n");
    for (const call& each : calls_) std::printf("  %s\n", describe(each).c_str());
  };
  runtime_->on_unseen_failure([this](const tasuki::error& unseen) {
    if (!so_far.device_lost && !so_far.driver_failed) fail("an unseen failure: ", unseen.what());
  });
  if (percent(15)) device.launch_time = std::chrono::microseconds(20);
  shared_.words_per_cell = asked.words_per_cell;
  shared_.foreign_stream = device.foreign_stream;
  shared_.graph = make_graph(*runtime_);
  const tasuki::batch_options batching{.max_size = one_of<std::size_t>({1, 2, 4, 8}),
                                       .max_delay = std::chrono::microseconds(one_of({0, 0, 100}))};
  shared_.kind = make_kind<batch_item>(*runtime_, batching, kind_signals_);
  if (is_sliced()) shared_.paged_kind = make_kind<paged_item>(*runtime_, batching, kind_signals_);
  if (members_ != 0) shared_.pool.emplace(*runtime_, members_, [](std::size_t index) { return member(index); });
  for (const tasuki::group_options& each : asked.groups) tenants_.emplace_back(*runtime_, each, so_far);
  for (std::size_t i = 0; i != asked.buffers; ++i) add_buffer(asked.placement.value_or(draw_placement()));
}

world::~world() { print_scenario = nullptr; }

bool world::has_room_for(const call& plan) const {
  if (page_bytes_ == 0 || is_on_host(plan.what) || plan.what == verb::clear_error) return true;
  const std::size_t cell_bytes = shared_.words_per_cell * sizeof(word);
  std::set<std::pair<std::size_t, std::size_t>> pages;
  for (const access& each : plan.accesses) {
    if (each.buffer >= common_buffers_ || each.cells == 0) continue;
    const std::size_t end = (each.first_cell + std::min(each.cells, cells_)) * cell_bytes;
    for (std::size_t page = each.first_cell * cell_bytes / page_bytes_; page * page_bytes_ < end; ++page)
      pages.emplace(each.buffer, page);
  }
  return pages.size() * page_bytes_ <= room_for_pages_;
}

std::optional<std::size_t> world::add_buffer(tasuki::placement where, std::size_t cells) {
  const std::size_t number = buffers_made_++;
  note("makes buffer #", number);
  try {
    shared_.buffers.at(number) =
        runtime_->make_buffer<word>(std::min(cells, cells_) * shared_.words_per_cell, {.placement = where});
    return number;
  } catch (const tasuki::error& refusal) {
    const bool is_short = refusal.code() == tasuki::errc::out_of_memory && so_far.memory_is_short;
    if (!is_short && !so_far.driver_failed) fail("a false refusal: ", refusal.what());
    return std::nullopt;
  }
}

/// Takes back what cannot be asked of this world.
void world::adapt(call& made) const {
  for (access& each : made.accesses) each.cells = std::min(each.cells, cells_);
  made.may_not_fit = !has_room_for(made);
  if (is_batched(made.what) && kind_signals_) made.throws = false;
  // The outcome of a forgotten job has to be certain.
  const bool may_fail = device.calls_until_failure != 0 || device.failing_percent != 0 ||
                        device.calls_until_loss != 0 || so_far.device_lost;
  if (made.next == sequel::forget && (may_fail || !is_launch(made.what))) made.next = sequel::keep;
}

const call& world::perform(call plan) {
  adapt(plan);
  plan.number = calls_.size();
  plan.caller = self();
  plan.began_at = now();
  if (plan.follows) plan.after = newest_job_;
  if (plan.group < tenants_.size()) plan.member_of = &tenants_[plan.group];
  call& made = calls_.emplace_back(std::move(plan));
  note("begins call #", made.number);
  try {
    made.job = make_call(*runtime_, shared_, made);
    made.got_job = bool(made.job);
    if (!made.got_job) settle(made, {});
  } catch (const tasuki::error& refusal) {
    if (refusal.code() == tasuki::errc::would_deadlock) ++deadlocks_refused_;
    settle(made, refusal.code());
  } catch (const planned_failure&) {
    settle(made, tasuki::errc::job_failed);
  }
  made.calls_by_return = calls_.size();
  note("returns from call #", made.number);
  if (made.member_of != nullptr) made.member_of->note_return(made);
  if (made.got_job) follow_up(made);
  return made;
}

void world::follow_up(call& made) {
  if (made.next != sequel::forget) newest_job_ = &made;
  switch (made.next) {
    case sequel::keep:
      break;
    case sequel::forget:
      made.job = {};
      break;
    case sequel::wait:
    case sequel::wait_briefly:
      await(made);
      break;
    case sequel::then:
      made.job.then([this, &made](std::error_code status) {
        ++made.callbacks;
        settle(made, status);
      });
      break;
    case sequel::cancel:
      pause(std::chrono::microseconds(one_of({0, 0, 30})));
      note("cancels call #", made.number);
      made.cancelled = made.job.cancel();
      break;
  }
}

void world::await(call& made) {
  note("waits for call #", made.number);
  try {
    if (made.next == sequel::wait) {
      made.job.wait();
    } else if (!made.job.wait_for(std::chrono::microseconds(40))) {
      return;
    }
    settle(made, {});
  } catch (const tasuki::error& failure) {
    if (failure.code() != tasuki::errc::would_deadlock) return settle(made, failure.code());
    if (!so_far.has_deadlock) fail("a false refusal: ", failure.what());
    ++deadlocks_refused_;
  }
}

void world::settle(call& made, std::error_code status) const {
  const auto outcome = static_cast<tasuki::errc>(status.value());
  if (outcome == tasuki::errc::pending) fail("call ", made.number, " has not ended, although it must have");
  if (made.outcome.value_or(outcome) != outcome) fail("the outcome of call ", made.number, " has changed");
  made.outcome = outcome;
  note("learns the outcome of call #", made.number);
  check_outcome(made, so_far);
}

void world::request_stop() {
  note("requests a stop");
  so_far.stop_requested = true;
  shared_.stop.request_stop();
}

void world::expect_refusals(std::size_t count) const {
  if (deadlocks_refused_ != count)
    fail(deadlocks_refused_, " waits were refused as deadlocks, and not ", count);
}

/// Work must end although nobody waits for it, and then nothing may poll.
void world::check_at_rest() {
  await_idleness();
  const tasuki::statistics now = runtime_->stats();
  if (now.jobs_queued != 0 || now.jobs_in_flight != 0)
    fail("a hang: all is idle with ", now.jobs_queued, " jobs queued and ", now.jobs_in_flight, " in flight");
}

/// Host jobs hold all members at once, which hangs if one was lost.
void world::check_members() {
  device.calls_until_failure = device.calls_until_loss = 0;
  if (so_far.shutting_down || so_far.device_lost) return;
  if (members_ > std::min(max_pending_jobs_, tasuki::detail::parallel::workers())) return;
  meeting holders(members_);
  on_threads(members_, [&](std::size_t) {
    perform({.what = verb::on_host,
             .meanwhile = [&] { holders.arrive_and_wait(); },
             .pooled = true,
             .next = sequel::wait});
  });
}

void world::read_back() {
  for (std::size_t i = 0; i != buffers_made_; ++i) {
    if (!shared_.buffers.at(i)) continue;
    if (perform({.what = verb::lease, .accesses = {{i}}}).outcome != tasuki::errc::dependency_failed) continue;
    // A mark on one cell would hide the others' values.
    for (std::size_t cell = 0; cell != cells_; ++cell)
      perform({.what = verb::lease, .accesses = {{i, mode::read, cell, 1}}});
  }
}

void world::finish() {
  if (percent(30)) check_at_rest();
  if (members_ != 0 && percent(70)) check_members();
  if (percent(80)) read_back();
  if (percent(50)) shared_ = {};  // handles may go before or after their runtime
  note("destroys the runtime");
  // The destructor does not wait for a lease, and only one from `lease_then` can still be out.
  so_far.destroyed_behind_lease = std::ranges::count(calls_, verb::lease_then, &call::what) != 0;
  runtime_.reset();
  shared_ = {};

  for (call& each : calls_) {
    if (each.got_job) settle(each, each.job ? each.job.status() : std::error_code());
    each.job = {};
  }
  check_history(calls_, so_far);
  await_idleness();
  for (const tenant& each : tenants_) each.check_end(calls_);
  if (device.bytes_allocated != 0) fail("a leak: ", device.bytes_allocated, " bytes of the device's are left");
}

void meeting::arrive() noexcept {
  if (--missing_ == 0) wake(this, max_threads);
}

void meeting::wait() const noexcept {
  while (missing_ != 0) sleep_on(this, moment::max());
}

void meeting::arrive_and_wait() noexcept {
  arrive();
  wait();
}

void on_threads(std::size_t count, const std::function<void(std::size_t)>& run) {
  std::vector<tasuki::detail::service_thread> threads;
  threads.reserve(count);
  for (std::size_t i = 0; i != count; ++i) threads.emplace_back("client", [&run, i] { run(i); });
}

}  // namespace sim
