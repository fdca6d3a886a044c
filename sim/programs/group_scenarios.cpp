#include "programs/group_scenarios.hpp"

#include <string>
#include <utility>

#include "machine/chance.hpp"
#include "programs/eviction_scenarios.hpp"
#include "programs/pool_scenarios.hpp"
#include "programs/range_scenarios.hpp"
#include "programs/recipe.hpp"

namespace sim {
namespace {

/// Longer than a thread keeps a stream that it does not use.
constexpr std::chrono::milliseconds long_pause(120);

/// One group, or the calls of none, fill the queue with jobs that wait for a lease. The others must get by.
void full_queue() {
  setup asked = with_groups({});
  const std::size_t stuck = between(0, asked.groups.size());
  asked.options.max_pending_jobs = between(1, 2);
  if (stuck != asked.groups.size()) asked.groups[stuck].max_pending = asked.options.max_pending_jobs;
  world in(asked);
  hold_lease(in, {0, mode::write}, [&] {
    for (std::size_t i = 0; i != asked.options.max_pending_jobs; ++i)
      in.perform({.what = one_of({verb::submit, verb::on_host}), .accesses = {{0}}, .group = stuck});
    on_threads(between(2, 3), [&](std::size_t) {
      for (std::size_t left = between(1, 2); left != 0; --left) {
        const recipe from{.verbs = {verb::submit, verb::submit_batched, verb::on_host, verb::launch},
                          .short_limits = 10,
                          .cancels = 10,
                          .follows = 0};
        call made = draw_call(from, {{1, mode::read}, {2, mode::write}});
        made.group = (stuck + between(1, asked.groups.size())) % (asked.groups.size() + 1);
        in.perform(std::move(made));
      }
    });
  });
  in.finish();
}

/// A thread fills its group with jobs that wait for its own lease.
void deadlock_on_pending() {
  setup asked = with_groups({.buffers = 1});
  asked.options.max_pending_jobs = 64;
  asked.groups.front().max_pending = between(1, 2);
  world in(asked);
  in.so_far.has_deadlock = true;
  hold_lease(in, {0, mode::write}, [&] {
    for (std::size_t i = 0; i <= asked.groups.front().max_pending; ++i)
      in.perform({.what = one_of({verb::submit, verb::on_host}), .accesses = {{0}}, .group = 0});
  });
  in.expect_refusals(1);
  in.finish();
}

/// A job waits for the memory of a dropped buffer, which a job of its group has yet to use.
void memory_behind_own_group() {
  setup asked = evicting_setup();
  asked.groups.push_back({.name = "group 0", .max_in_flight = 1});
  asked.options.max_pending_jobs = 64;
  world in(asked);
  const std::size_t dropped = in.add_buffer(tasuki::placement::device, 1).value();
  hold_lease(in, {1, mode::write}, [&] {
    in.perform(
        {.what = verb::submit, .accesses = {{1, mode::read, 0, 1}, {dropped, mode::write, 0, 1}}, .group = 0});
    in.drop_buffer(dropped);
    in.perform({.what = one_of({verb::submit, verb::submit, verb::prefetch}), .accesses = {{0}}, .group = 0});
    pause(draw_time());
  });
  in.finish();
}

/// Threads own all the streams that they can, and a kernel keeps the last until a new request has ended.
void request_beside_idle_owners() {
  const std::size_t owners = between(1, 2);
  setup asked{.buffers = 0};
  asked.options.max_streams = owners + 1;
  asked.options.max_pending_jobs = 64;
  world in(asked);
  meeting all_idle(owners);
  meeting blocked(1);
  meeting served(1);
  on_threads(owners + 1, [&](std::size_t index) {
    if (index != owners) {
      in.perform({.what = verb::launch, .work_time = draw_time(), .next = sequel::wait});
      all_idle.arrive();
      served.wait();
      in.perform({.what = verb::launch, .work_time = draw_time()});
      return;
    }
    all_idle.wait();
    const auto keep_stream = [&] {
      blocked.arrive();
      served.wait();
    };
    in.perform({.what = verb::submit, .meanwhile = keep_stream});
    blocked.wait();
    const verb what = owners > 1 && percent(60) ? verb::submit : verb::launch;  // the queue spares a lone owner
    if (what == verb::submit || percent(30)) pause(long_pause);
    in.perform({.what = what, .next = sequel::wait});
    served.arrive();
  });
  in.finish();
}

/// More threads than can own a stream. They come back just as others are taking theirs.
void owners_come_and_go() {
  setup asked{.buffers = 4};
  asked.options.max_streams = between(2, 3);
  world in(asked);
  const std::size_t threads = asked.options.max_streams + between(0, 1);
  const bool rests = percent(60);
  meeting rested(threads);
  on_threads(threads, [&](std::size_t) {
    using enum verb;
    const recipe from{.verbs = {launch, launch, launch, launch_graph, launch_batched, submit, lease}};
    for (std::size_t left = between(1, 2); left != 0; --left) in.perform(draw_call(from, in));
    if (rests) pause(long_pause);
    rested.arrive_and_wait();
    for (std::size_t left = between(1, 3); left != 0; --left) in.perform(draw_call(from, in));
  });
  in.finish();
}

}  // namespace

setup with_groups(setup asked) {
  for (const auto count = one_of<std::size_t>({1, 2, 2, 3}); asked.groups.size() != count;) {
    asked.groups.push_back({.name = "group " + std::to_string(asked.groups.size()),
                            .max_pending = one_of<std::size_t>({1, 2, 3, SIZE_MAX}),
                            .max_in_flight = one_of<std::size_t>({1, 1, 2, SIZE_MAX})});
  }
  asked.options.max_pending_jobs = one_of<std::size_t>({1, 2, 3, 64, 65'536});
  return asked;
}

void groups() {
  recipe from{
      .verbs = all_verbs(), .most_calls = 4, .short_limits = 10, .cancels = 10, .tries = 20, .urgent = 25};
  from.verbs.insert(from.verbs.end(), {verb::submit, verb::submit, verb::prefetch});
  run_alone(from, with_groups(one_of({setup{.buffers = 5}, sliced_setup(), pooled_setup()})));
}

void group_batches() {
  constexpr std::size_t outputs = 6;
  setup asked = with_groups({.buffers = outputs + 1});
  // Mostly there is room for a backlog, which the limit in flight then holds back.
  if (percent(70)) {
    asked.options.max_pending_jobs = 64;
    for (tasuki::group_options& each : asked.groups) each.max_pending = SIZE_MAX;
  }
  world in(asked);
  on_threads(between(2, 3), [&](std::size_t) {
    using enum verb;
    const recipe from{.verbs = {submit_batched, submit_batched, submit_batched, launch_batched, launch},
                      .short_limits = 15,
                      .cancels = 15,
                      .urgent = 15};
    for (std::size_t left = between(2, 4); left != 0; --left) {
      if (percent(30)) pause(draw_time());
      in.perform(draw_call(from, {{0, mode::read}, {between(1, outputs), mode::write}}));
    }
  });
  in.finish();
}

void group_waits() { one_of({full_queue, full_queue, deadlock_on_pending, memory_behind_own_group})(); }

void idle_owners() { one_of({request_beside_idle_owners, owners_come_and_go, owners_come_and_go})(); }

}  // namespace sim
