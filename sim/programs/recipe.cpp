#include "programs/recipe.hpp"

#include <algorithm>
#include <utility>

#include "machine/chance.hpp"

namespace sim {
namespace {

access draw_access(std::size_t buffer, mode how, std::size_t cells) {
  if (cells > 2) return draw_slice(buffer, how, cells);
  if (percent(75)) return {buffer, how};
  return {buffer, how, below(cells), 1};
}

/// Slices of any buffers, which may overlap each other.
std::vector<access> draw_slices(const world& in, bool may_overwrite) {
  std::vector<access> accesses(one_of<std::size_t>({1, 1, 1, 2, 2, 3, 4}));
  for (access& each : accesses) {
    const mode how = may_overwrite ? draw_mode() : one_of({mode::read, mode::write});
    each = draw_slice(below(in.buffers()), how, in.cells());
  }
  return accesses;
}

std::vector<access> draw_accesses(const call& made, const world& in) {
  const verb what = made.what;
  const std::size_t buffers = in.buffers();
  const std::size_t cells = in.cells();
  const std::size_t first = below(buffers);
  if (what == verb::prefetch) return {draw_access(first, mode::read, cells)};
  if (is_copy(what) || what == verb::clear_error)
    return {draw_access(first, what == verb::copy_to ? mode::read : mode::overwrite, cells)};
  // A graph is replayed only for the same buffers.
  if (is_graph(what) && percent(70)) {
    if (in.is_sliced()) return {{0, mode::read, 0, 1}, {0, mode::write, 1, 2}};
    return {{0, mode::read}, {1, mode::write}};
  }
  const std::size_t second = in.is_sliced() ? below(buffers) : (first + between(1, buffers - 1)) % buffers;
  if (is_graph(what) || (is_batched(what) && !made.paged))
    return {draw_access(first, mode::read, cells), draw_access(second, mode::write, cells)};
  if (in.is_sliced()) return draw_slices(in, !made.paged);

  std::vector accesses{draw_access(first, draw_mode(), cells)};
  if (percent(40)) accesses.push_back(draw_access(second, draw_mode(), cells));
  return accesses;
}

}  // namespace

nanoseconds draw_time() { return std::chrono::microseconds(one_of({0, 0, 0, 3, 30, 30, 300, 2000})); }

word draw_salt() { return static_cast<word>(between(1, UINT32_MAX)); }

mode draw_mode() { return one_of({mode::read, mode::read, mode::write, mode::write, mode::overwrite}); }

access draw_slice(std::size_t buffer, mode how, std::size_t cells) {
  if (percent(12)) return {buffer, how, 0, cells};
  const std::size_t count = std::min(percent(5) ? 0 : one_of<std::size_t>({1, 1, 1, 2, 2, 3, 4}), cells);
  return {buffer, how, between(0, cells - count), count};
}

std::vector<verb> all_verbs() {
  using enum verb;
  return {launch,         launch,  launch_on,  launch_graph, launch_batched, submit,    submit,  submit_graph,
          submit_batched, on_host, lease_then, lease,        lease,          copy_from, copy_to, lease_on};
}

call draw_call(const recipe& from, const world& in) {
  call made = draw_call(from, std::vector<access>());
  made.paged = is_batched(made.what) && in.is_sliced() && percent(60);
  made.pooled = in.members() != 0 && can_use_pool(made.what) && percent(from.pooled);
  made.throws_late = made.throws && made.pooled && made.what != verb::on_host && percent(60);
  made.accesses = draw_accesses(made, in);
  while (!in.has_room_for(made) && percent(90)) made.accesses = draw_accesses(made, in);
  std::ranges::sort(made.accesses, {}, &access::how);
  return made;
}

call draw_call(const recipe& from, std::vector<access> accesses) {
  using enum sequel;
  const verb what = from.verbs[below(from.verbs.size())];
  call made{.what = what, .accesses = std::move(accesses)};
  if (what == verb::clear_error) return made;
  made.salt = static_cast<word>(between(1, is_graph(what) ? 2 : UINT32_MAX));
  made.work_time = draw_time();
  if (percent(5)) made.limit = std::chrono::hours(1);
  if (percent(from.short_limits)) made.limit = draw_time();
  made.tries = percent(from.tries) && !is_copy(what) && what != verb::launch_on && what != verb::lease_on &&
               what != verb::prefetch;
  made.throws = percent(from.throws) && !is_copy(what) && leaves_digest(what);
  made.follows = percent(from.follows) && !is_copy(what);
  made.stoppable = percent(from.stop_tokens);
  made.droppable = percent(15);
  made.urgent = percent(from.urgent);
  made.when_ready = percent(8);
  made.group = one_of<std::size_t>({0, 0, 0, 1, 1, 2, SIZE_MAX});
  made.next =
      percent(from.cancels) ? cancel : one_of({keep, keep, forget, forget, wait, wait, wait_briefly, then});
  return made;
}

void run_recipe(world& in, const recipe& from, const std::function<void()>& beside) {
  const std::size_t callers = from.threads != 0 ? from.threads : between(2, 4);
  on_threads(callers + (beside ? 1 : 0), [&](std::size_t index) {
    if (index == callers) return beside();
    for (std::size_t left = between(1, from.most_calls); left != 0; --left) {
      if (percent(10)) pause(draw_time());
      if (percent(3))
        pause(std::chrono::milliseconds(12));  // long enough for the runtime's threads to fall asleep
      in.perform(draw_call(from, in));
    }
  });
}

void run_alone(const recipe& from, const setup& asked) {
  world in(asked);
  run_recipe(in, from);
  in.finish();
}

void hold_lease(world& in, const access& held, std::function<void()> meanwhile) {
  in.perform({.what = verb::lease, .accesses = {held}, .salt = draw_salt(), .meanwhile = std::move(meanwhile)});
}

}  // namespace sim
