#include "programs/scenarios.hpp"

#include <array>
#include <tasuki/for_each.hpp>

#include "machine/chance.hpp"
#include "machine/failure.hpp"
#include "machine/journal.hpp"
#include "programs/eviction_scenarios.hpp"
#include "programs/group_scenarios.hpp"
#include "programs/pool_scenarios.hpp"
#include "programs/range_scenarios.hpp"
#include "programs/recipe.hpp"
#include "programs/world.hpp"
#include "sync/queue_limit.hpp"

namespace sim {
namespace {

using enum verb;

/// Whatever is to end the calls' waits must really do so, since the lease lasts until they have returned.
void perhaps_behind_lease(world& in, const std::function<void(bool is_behind)>& run) {
  if (percent(60)) return run(false);
  const access held = in.is_sliced() ? draw_slice(0, draw_mode(), in.cells()) : access{0, mode::write};
  hold_lease(in, held, [&] { run(true); });
}

void launches() { run_alone({.verbs = {launch, launch, launch, launch, lease}, .most_calls = 4}); }
void queued_jobs() { run_alone({.verbs = {submit, submit, on_host, lease_then, launch}, .follows = 25}); }
void leases() { run_alone({.verbs = {lease, lease, lease, launch, submit}}, {.buffers = 2}); }
void graphs() {
  run_alone({.verbs = {launch_graph, launch_graph, submit_graph, lease, launch}, .most_calls = 4});
}
void batches() {
  run_alone({.verbs = {submit_batched, submit_batched, launch_batched, launch, lease}}, {.buffers = 4});
}
void everything() { run_alone({.verbs = all_verbs(), .short_limits = 10, .cancels = 10}); }

/// A thread launches again and again on one buffer, which is the fast path, while another breaks in.
void repeated_launches() {
  setup asked{.buffers = 2};
  asked.options.max_streams = 3;
  world in(asked);
  in.device.launch_time = std::chrono::microseconds(one_of({0, 20, 200}));
  on_threads(2, [&](std::size_t index) {
    if (index == 0) {
      pause(in.device.launch_time * between(2, 8) / 2);
      in.perform(draw_call({.verbs = {launch, submit, lease}}, in));
      return;
    }
    for (std::size_t left = between(2, 5); left != 0; --left) {
      in.perform({.what = launch,
                  .accesses = {{0, one_of({mode::read, mode::write, mode::overwrite})}},
                  .salt = draw_salt(),
                  .work_time = draw_time(),
                  .throws = percent(20),
                  .next = one_of({sequel::keep, sequel::forget})});
    }
  });
  in.finish();
}

/// The buffers are large beside the pinned limit, so that copies go in chunks.
void copies() {
  setup asked{.buffers = 2, .words_per_cell = 288};
  asked.options.max_pinned_bytes = std::size_t{8} << 10;
  world in(asked);
  in.so_far.memory_is_short = true;
  run_recipe(in, {.verbs = {copy_from, copy_to, launch}, .threads = 2});
  in.finish();
}

/// Many threads wait for one event.
void many_readers() {
  world in({.buffers = 1});
  in.perform({.what = launch, .accesses = {{0, mode::write}}, .salt = draw_salt(), .work_time = draw_time()});
  on_threads(between(3, 5), [&](std::size_t) {
    in.perform(
        {.what = one_of({lease, lease, lease, on_host, launch}), .accesses = {{0}}, .work_time = draw_time()});
  });
  in.finish();
}

/// Jobs that do not conflict: more callers than may launch at once, or more batches than may be on the device.
void crowded_batches() {
  constexpr std::size_t jobs = 6;
  setup asked{.buffers = jobs + 1};
  asked.options.max_streams = 8;
  asked.options.max_pending_jobs = 64;
  world in(asked);
  const verb what = one_of({launch_batched, submit_batched});
  if (what == launch_batched) in.device.launch_time = std::chrono::microseconds(one_of({20, 200}));
  on_threads(jobs, [&](std::size_t index) {
    if (what == submit_batched) pause(std::chrono::microseconds(150 * index));
    call made = draw_call({.verbs = {what}, .short_limits = 10, .tries = 0, .follows = 0}, in);
    made.accesses = {{0, mode::read}, {index + 1, mode::write}};
    if (what == submit_batched && percent(80)) made.work_time = std::chrono::milliseconds(2);
    in.perform(std::move(made));
  });
  in.finish();
}

void time_limits(const setup& asked) {
  world in(asked);
  perhaps_behind_lease(in, [&](bool is_behind) {
    run_recipe(in, {.verbs = all_verbs(), .short_limits = is_behind ? 100U : 60U});
  });
  in.finish();
}

void cancellation(const setup& asked) {
  world in(asked);
  perhaps_behind_lease(in, [&](bool is_behind) {
    run_recipe(in, {.verbs = all_verbs(), .stop_tokens = is_behind ? 100U : 50U, .cancels = 40}, [&] {
      pause(draw_time());
      in.request_stop();
    });
  });
  in.finish();
}

/// Each thread has one buffer at a time. With room for one each, it must get the memory of those that it
/// dropped.
void memory_limits(setup asked, std::size_t urgent_percent) {
  constexpr std::size_t buffer_bytes = 256;
  const std::size_t threads = between(2, 3);
  const bool is_short = percent(30);
  asked.options.max_device_bytes = (is_short ? threads - 1 : threads) * buffer_bytes;
  asked.options.max_pinned_bytes = between(1, 2) * buffer_bytes;
  world in(asked);
  in.so_far.memory_is_short = is_short;
  on_threads(threads, [&](std::size_t) {
    for (std::size_t rounds = between(2, 3); rounds != 0; --rounds) {
      // A mirrored buffer takes its memory late, when others may have left it none.
      const auto buffer = in.add_buffer(is_short ? draw_placement() : tasuki::placement::device);
      if (!buffer) continue;
      for (std::size_t calls = between(1, 2); calls != 0; --calls) {
        const recipe from{.verbs = {launch, launch, submit, lease},
                          .short_limits = 5,
                          .follows = 0,
                          .urgent = urgent_percent};
        in.perform(draw_call(from, {{*buffer, mode::write}}));
      }
      in.drop_buffer(*buffer);
    }
  });
  in.finish();
}

/// Threads give back the very pages that others are taking. They run no jobs, so that they often meet there.
void trimming() {
  constexpr std::size_t threads = 3;
  world in({.buffers = 0});
  on_threads(threads, [&](std::size_t) {
    for (std::size_t rounds = max_buffers / threads; rounds != 0; --rounds) {
      in.drop_buffer(in.add_buffer(tasuki::placement::device).value());
      in.runtime().trim();
    }
  });
  in.finish();
}

void driver_failures(const setup& asked) {
  world in(asked);
  in.device.calls_until_failure = between(1, 20);
  run_recipe(in, {.verbs = all_verbs()});
  in.finish();
}

void device_loss(const setup& asked) {
  world in(asked);
  std::size_t reports = 0;
  in.runtime().on_device_lost([&](const tasuki::health_report&) { ++reports; });
  perhaps_behind_lease(in, [&](bool is_behind) {
    in.device.calls_until_loss = between(1, 40);
    run_recipe(in, {.verbs = all_verbs()}, [&] {
      pause(draw_time());
      if (!is_behind) return;
      lose_device(in.so_far);
      if (in.runtime().health()) fail("`health` has missed the loss of the device");
    });
  });
  const bool was_seen = !in.runtime().health();
  in.finish();
  if (reports > 1 || (was_seen && reports == 0))
    fail("the loss of the device was reported ", reports, " times");
}

void shutdown(const setup& asked) {
  world in(asked);
  run_recipe(in, {.verbs = all_verbs()}, [&] {
    pause(draw_time());
    note("shuts the runtime down");
    in.so_far.shutting_down = true;
    in.so_far.shutdown_cancels = percent(50);
    if (!in.so_far.shutdown_cancels || !in.runtime().shutdown_for(draw_time())) in.runtime().shutdown();
    const tasuki::statistics left = in.runtime().stats();
    if (left.jobs_queued != 0 || left.jobs_in_flight != 0)
      fail("`shutdown` has returned before the jobs ended");
  });
  in.finish();
}

void any_ending(const setup& asked) {
  one_of({time_limits, time_limits, cancellation, cancellation, driver_failures, device_loss, shutdown})(asked);
}

/// Each thread holds a buffer, or a slice of one, and waits for the next one's. A ring has just one wait
/// refused, and a chain none.
void deadlocks() {
  const std::size_t threads = between(1, 3);
  const bool is_ring = percent(50);
  const bool on_slices = percent(50);
  const auto part = [&](std::size_t index, mode how) {
    return on_slices ? access{0, how, index, 1} : access{index, how};
  };
  setup asked = on_slices ? setup{.buffers = 1, .cells = threads + 1} : setup{.buffers = threads + 1};
  asked.options.max_pending_jobs = 64;  // or a wait for room could close a chain
  world in(asked);
  in.so_far.has_deadlock = is_ring;
  meeting holders(threads);
  on_threads(threads, [&](std::size_t index) {
    hold_lease(in, part(index, mode::write), [&] {
      holders.arrive_and_wait();
      pause(draw_time());
      const std::size_t wanted = is_ring ? (index + 1) % threads : index + 1;
      in.perform({.what = one_of({lease, launch, submit, on_host}),
                  .accesses = {part(wanted, one_of({mode::read, mode::write}))},
                  .salt = draw_salt(),
                  .work_time = draw_time(),
                  .next = sequel::wait});
    });
  });
  in.expect_refusals(is_ring ? 1 : 0);
  in.finish();
}

/// A thread fills the queue with jobs that wait for its own lease.
void deadlock_on_room() {
  setup asked{.buffers = 1};
  asked.options.max_pending_jobs = between(1, 2);
  world in(asked);
  in.so_far.has_deadlock = true;
  hold_lease(in, {0, mode::write}, [&] {
    for (std::size_t i = 0; i <= asked.options.max_pending_jobs; ++i)
      in.perform({.what = one_of({submit, on_host}), .accesses = {{0, mode::write}}, .salt = draw_salt()});
  });
  in.expect_refusals(1);
  in.finish();
}

/// The limit on the queue alone, where waiters give up just as their place comes. No place may be lost or
/// doubled.
void giving_up_room() {
  struct caller final : tasuki::detail::waiter {
    void wake() noexcept override {}
  };
  using tasuki::detail::no_group;
  tasuki::detail::queue_limit room(1);
  on_threads(between(2, 3), [&](std::size_t) {
    if (room.try_take(no_group)) {
      room.give_back(no_group);
      return room.serve();
    }
    const tasuki::detail::waiter_ptr impatient(new caller);
    room.join(*impatient);
    room.leave(*impatient);
  });
  if (!room.try_take(no_group) || room.try_take(no_group))
    fail("the queue has not the one place that it began with");
}

/// Hands a job to a foreign stream, and takes that stream's work back.
void pass_through_foreign_stream(world& in) {
  CUstream_st* const foreign = in.device.foreign_stream;
  const call& earlier = in.perform({.what = one_of({launch, submit}),
                                    .accesses = {{0, mode::overwrite}},
                                    .salt = draw_salt(),
                                    .work_time = draw_time()});
  in.runtime().make_stream_wait(foreign, earlier.job);
  bool has_run = false;
  tasuki::for_each({tasuki::backend_kind::cpu, foreign}, 1, [&](std::size_t) {
    if (!earlier.digest) fail("a foreign stream has not waited for call ", earlier.number);
    pause(draw_time());
    has_run = true;
  });
  in.runtime().follow_stream(foreign).wait();
  if (!has_run) fail("`follow_stream` has ended before the stream's work");
}

void foreign_streams() {
  world in({.buffers = 2});
  run_recipe(in, {.verbs = {launch_on, lease_on, launch, lease}, .threads = 2},
             [&] { pass_through_foreign_stream(in); });
  in.finish();
}

constexpr auto all = std::to_array<scenario>({
    {"launches", launches},
    {"repeated_launches", repeated_launches},
    {"queued_jobs", queued_jobs},
    {"leases", leases},
    {"many_readers", many_readers},
    {"copies", copies},
    {"batches", batches},
    {"crowded_batches", crowded_batches},
    {"graphs", graphs},
    {"foreign_streams", foreign_streams},
    {"time_limits", [] { time_limits({}); }},
    {"cancellation", [] { cancellation({}); }},
    {"memory_limits", [] { memory_limits({.buffers = 0}, 8); }},
    {"trimming", trimming},
    {"driver_failures", [] { driver_failures({}); }},
    {"device_loss", [] { device_loss({}); }},
    {"shutdown", [] { shutdown({}); }},
    {"deadlocks", deadlocks},
    {"deadlock_on_room", deadlock_on_room},
    {"giving_up_room", giving_up_room},
    {"ranges", ranges},
    {"range_batches", range_batches},
    {"range_failures", range_failures},
    {"range_endings", [] { any_ending(sliced_setup()); }},
    {"range_neighbours", range_neighbours},
    {"range_deadlocks", range_deadlocks},
    {"pools", pools},
    {"pool_endings", [] { any_ending(pooled_setup()); }},
    {"pool_waits", pool_waits},
    {"eviction", [] { eviction(evicting_setup()); }},
    {"eviction_failures", eviction_failures},
    {"eviction_on_one_stream", eviction_on_one_stream},
    {"eviction_endings", [] { any_ending(evicting_setup()); }},
    {"groups", groups},
    {"group_batches", group_batches},
    {"group_memory", [] { memory_limits(with_groups({.buffers = 0}), 40); }},
    {"group_eviction", [] { eviction(with_groups(evicting_setup())); }},
    {"group_endings",
     [] {
       any_ending(with_groups(one_of({setup{.buffers = 5}, sliced_setup(), pooled_setup(), evicting_setup()})));
     }},
    {"group_waits", group_waits},
    {"idle_owners", idle_owners},
    {"everything", everything},
});

}  // namespace

std::span<const scenario> scenarios() { return all; }

}  // namespace sim
