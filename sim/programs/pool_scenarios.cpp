#include "programs/pool_scenarios.hpp"

#include <functional>
#include <utility>

#include "machine/chance.hpp"
#include "programs/recipe.hpp"
#include "sync/parallel.hpp"

namespace sim {
namespace {

/// With room for all jobs, so that a wait for room closes no cycle.
setup roomy_pool(std::size_t members) {
  setup asked{.buffers = 4, .members = members};
  asked.options.max_pending_jobs = 64;
  return asked;
}

/// Runs `meanwhile` in a host job that has a member, and waits for it.
void hold_member(world& in, std::function<void()> meanwhile) {
  in.perform({.what = verb::on_host, .meanwhile = std::move(meanwhile), .pooled = true, .next = sequel::wait});
}

/// Waits for a device job that needs a member. It needs no worker, since the holders may have them all.
void wait_for_member(world& in, std::size_t buffer) {
  in.perform({.what = one_of({verb::launch, verb::submit}),
              .accesses = {{buffer, mode::write}},
              .salt = draw_salt(),
              .work_time = draw_time(),
              .pooled = true,
              .next = sequel::wait});
}

/// One job keeps its member until the other threads have ended, so they must get by with the rest.
void one_slow_holder() {
  world in(roomy_pool(between(2, 3)));
  hold_member(in, [&] {
    run_recipe(in, {.verbs = {verb::launch, verb::submit}, .cancels = 10, .throws = 10, .follows = 0});
  });
  in.finish();
}

/// Host jobs hold members and each wait for one more. Just one is refused if they hold all, and otherwise none.
void holders_want_more() {
  const std::size_t holders = between(1, tasuki::detail::parallel::workers());
  const bool has_spare = percent(50);
  world in(roomy_pool(holders + (has_spare ? 1 : 0)));
  in.so_far.has_deadlock = !has_spare;
  meeting all(holders);
  on_threads(holders, [&](std::size_t index) {
    hold_member(in, [&] {
      all.arrive_and_wait();
      pause(draw_time());
      wait_for_member(in, index);
    });
  });
  in.expect_refusals(has_spare ? 0 : 1);
  in.finish();
}

/// A member's holder waits for a buffer, whose holder waits for a member.
void member_against_lease() {
  const bool has_spare = percent(50);
  world in(roomy_pool(has_spare ? 2 : 1));
  in.so_far.has_deadlock = !has_spare;
  meeting both(2);
  const auto meet = [&] {
    both.arrive_and_wait();
    pause(draw_time());
  };
  on_threads(2, [&](std::size_t index) {
    if (index == 0) {
      hold_lease(in, {0, mode::write}, [&] {
        meet();
        wait_for_member(in, 1);
      });
    } else {
      hold_member(in, [&] {
        meet();
        in.perform({.what = one_of({verb::lease, verb::launch}), .accesses = {{0}}});
      });
    }
  });
  in.expect_refusals(has_spare ? 0 : 1);
  in.finish();
}

/// Jobs that wait for a lease have no member yet, so the lease's holder can get one.
void blocked_jobs_hold_none() {
  world in(roomy_pool(between(1, 2)));
  hold_lease(in, {0, mode::write}, [&] {
    for (std::size_t left = between(1, 3); left != 0; --left)
      in.perform({.what = one_of({verb::submit, verb::on_host}), .accesses = {{0}}, .pooled = true});
    pause(draw_time());
    wait_for_member(in, 1);
  });
  in.finish();
}

}  // namespace

setup pooled_setup() {
  return {.buffers = between(3, 4), .cells = between(2, 3), .members = one_of<std::size_t>({1, 1, 2, 2, 3})};
}

void pools() {
  using enum verb;
  run_alone({.verbs = {launch, launch, submit, submit, submit, on_host, on_host, lease},
             .most_calls = 4,
             .short_limits = 15,
             .cancels = 15,
             .tries = 15,
             .throws = 15},
            pooled_setup());
}

void pool_waits() {
  one_of({one_slow_holder, holders_want_more, member_against_lease, blocked_jobs_hold_none})();
}

}  // namespace sim
