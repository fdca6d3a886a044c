#include "programs/range_scenarios.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "machine/chance.hpp"
#include "programs/recipe.hpp"

namespace sim {
namespace {

/// One buffer, and room for all jobs, so that a call can wait only for the calls that it conflicts with.
setup roomy_arena() {
  setup asked{.buffers = 1, .cells = between(3, max_cells), .words_per_cell = between(1, 2)};
  asked.options.max_pending_jobs = 64;
  return asked;
}

access draw_any_slice(const world& in) { return draw_slice(0, draw_mode(), in.cells()); }

/// Makes a call that has no time limit, and waits for its end.
void wait_for_turn(world& in, const access& wanted) {
  using enum verb;
  in.perform({.what = one_of({lease, lease, launch, submit, on_host}),
              .accesses = {wanted},
              .salt = draw_salt(),
              .work_time = draw_time(),
              .next = sequel::wait});
}

/// A random call of any verb, with each access that would conflict with `held` moved to a cell beside it.
call draw_call_beside(const world& in, const access& held) {
  std::vector<verb> verbs = all_verbs();
  verbs.push_back(verb::clear_error);
  call made = draw_call({.verbs = std::move(verbs), .cancels = 10}, in);
  for (access& each : made.accesses) {
    if (!conflict(each, held)) continue;
    const std::size_t end = held.first_cell + held.cells;
    each.first_cell = end == in.cells() || (held.first_cell != 0 && percent(50)) ? held.first_cell - 1 : end;
    each.cells = 1;
  }
  return made;
}

/// A thread holds one slice and waits for another, after it has queued a job that may conflict with both.
void wait_behind_own_job() {
  world in(roomy_arena());
  const access held = draw_any_slice(in);
  const access queued = draw_any_slice(in);
  const access wanted = draw_any_slice(in);
  const bool is_cancelled = percent(40);
  in.so_far.has_deadlock =
      conflict(held, wanted) || (!is_cancelled && conflict(held, queued) && conflict(queued, wanted));
  hold_lease(in, held, [&] {
    in.perform({.what = one_of({verb::submit, verb::on_host, verb::lease_then}),
                .accesses = {queued},
                .salt = draw_salt(),
                .droppable = percent(20),
                .next = is_cancelled ? sequel::cancel : sequel::keep});
    wait_for_turn(in, wanted);
  });
  in.expect_refusals(in.so_far.has_deadlock ? 1 : 0);
  in.finish();
}

/// The accesses that are joined to the last one by overlaps, with that one.
std::vector<access> joined_to_last(std::vector<access> rest) {
  std::vector joined{rest.back()};
  rest.pop_back();
  for (std::size_t i = 0; i != joined.size(); ++i) {
    std::erase_if(rest, [&, reached = joined[i]](const access& each) {
      if (overlap(reached, each)) joined.push_back(each);
      return overlap(reached, each);
    });
  }
  return joined;
}

/// A thread takes several slices in one call, lets all but one go, and waits for another slice.
void wait_after_partial_release() {
  world in(roomy_arena());
  std::vector<access> taken(between(2, 4));
  for (access& each : taken) each = draw_any_slice(in);
  std::ranges::sort(taken, {}, &access::how);
  const access wanted = draw_any_slice(in);
  in.so_far.has_deadlock =
      std::ranges::any_of(joined_to_last(taken), [&](const access& held) { return conflict(held, wanted); });
  in.perform({.what = verb::lease, .accesses = taken, .salt = draw_salt(), .afterwards = [&] {
                wait_for_turn(in, wanted);
              }});
  in.expect_refusals(in.so_far.has_deadlock ? 1 : 0);
  in.finish();
}

}  // namespace

setup sliced_setup() {
  return {.buffers = one_of<std::size_t>({1, 1, 2}),
          .cells = between(3, max_cells),
          .words_per_cell = between(1, 2)};
}

void ranges() { run_alone({.verbs = all_verbs(), .most_calls = 4}, sliced_setup()); }

void range_batches() {
  using enum verb;
  run_alone(
      {.verbs = {submit_batched, submit_batched, submit_batched, launch_batched, launch_batched, launch, lease},
       .most_calls = 4,
       .short_limits = 5,
       .cancels = 5},
      sliced_setup());
}

void range_failures() {
  using enum verb;
  run_alone({.verbs = {launch, submit, submit, submit_batched, on_host, lease, lease, clear_error, clear_error},
             .most_calls = 4,
             .short_limits = 15,
             .cancels = 25,
             .throws = 20},
            sliced_setup());
}

/// A lease on one slice lasts until its holder and other threads have finished all their work around it.
void range_neighbours() {
  world in(roomy_arena());
  access held = draw_any_slice(in);
  held.cells = std::min(held.cells, in.cells() - 1);
  const auto work_beside = [&](std::size_t) {
    for (std::size_t left = between(1, 3); left != 0; --left) {
      call made = draw_call_beside(in, held);
      if (made.next != sequel::cancel && percent(70)) made.next = sequel::wait;
      in.perform(std::move(made));
    }
  };
  hold_lease(in, held, [&] {
    on_threads(between(0, 2), work_beside);
    work_beside(0);
  });
  in.finish();
}

void range_deadlocks() { one_of({wait_behind_own_job, wait_after_partial_release})(); }

}  // namespace sim
