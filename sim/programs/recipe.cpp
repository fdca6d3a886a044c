#include "programs/recipe.hpp"

#include <algorithm>

#include "machine/chance.hpp"

namespace sim {
namespace {

access draw_access(std::size_t buffer, mode how) {
  if (percent(75)) return {buffer, how};
  return {buffer, how, below(cells_per_buffer), 1};
}

std::vector<access> draw_accesses(verb what, std::size_t buffers) {
  const std::size_t first = below(buffers);
  if (is_copy(what)) return {draw_access(first, what == verb::copy_to ? mode::read : mode::overwrite)};
  // A graph is replayed only for the same buffers.
  if (is_graph(what) && percent(70)) return {{0, mode::read}, {1, mode::write}};
  const std::size_t second = (first + between(1, buffers - 1)) % buffers;
  if (is_graph(what) || is_batched(what))
    return {draw_access(first, mode::read), draw_access(second, mode::write)};

  const auto draw_mode = [] {
    return one_of({mode::read, mode::read, mode::write, mode::write, mode::overwrite});
  };
  std::vector accesses{draw_access(first, draw_mode())};
  if (percent(40)) accesses.push_back(draw_access(second, draw_mode()));
  std::ranges::sort(accesses, {}, &access::how);
  return accesses;
}

}  // namespace

nanoseconds draw_time() { return std::chrono::microseconds(one_of({0, 0, 0, 3, 30, 30, 300, 2000})); }

call draw_call(const recipe& from, std::size_t buffers) {
  using enum sequel;
  const verb what = from.verbs[below(from.verbs.size())];
  call made{.what = what, .accesses = draw_accesses(what, buffers)};
  made.salt = static_cast<word>(between(1, is_graph(what) ? 2 : UINT32_MAX));
  made.work_time = draw_time();
  if (percent(5)) made.limit = std::chrono::hours(1);
  if (percent(from.short_limits)) made.limit = draw_time();
  made.tries = percent(from.tries) && !is_copy(what) && what != verb::launch_on;
  made.throws = percent(from.throws) && !is_copy(what) && !is_graph(what);
  made.follows = percent(from.follows) && !is_copy(what);
  made.stoppable = percent(from.stop_tokens);
  made.droppable = percent(15);
  made.urgent = percent(8);
  made.when_ready = percent(8);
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
      in.perform(draw_call(from, in.buffers()));
    }
  });
}

}  // namespace sim
