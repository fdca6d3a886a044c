#include "programs/eviction_scenarios.hpp"

#include <algorithm>
#include <functional>
#include <utility>
#include <vector>

#include "machine/chance.hpp"
#include "machine/failure.hpp"
#include "programs/recipe.hpp"

namespace sim {
namespace {

/// Leaves changes that only the device has, so that the first eviction already has something to lose.
void fill_the_device(world& in) {
  in.perform({.what = verb::launch,
              .accesses = {{below(in.buffers()), one_of({mode::write, mode::overwrite})}},
              .salt = draw_salt(),
              .work_time = draw_time()});
}

/// One at a time, ordinary buffers take a cell's worth of the device from the pages and give it back.
void churn_ordinary_buffers(world& in) {
  using enum verb;
  for (std::size_t rounds = between(1, 3); rounds != 0; --rounds) {
    pause(draw_time());
    const auto buffer = in.add_buffer(one_of({tasuki::placement::device, tasuki::placement::mirrored}), 1);
    if (!buffer) continue;
    for (std::size_t calls = between(1, 2); calls != 0; --calls) {
      call made = draw_call({.verbs = {launch, launch, submit, lease}, .short_limits = 5, .follows = 0},
                            {{*buffer, mode::write, 0, 1}});
      if (percent(40)) {
        made.accesses.push_back({below(in.buffers()), mode::write, below(in.cells()), 1});
        // Queued behind a job that needs its memory, it would keep the dropped buffer and have that refused.
        made.next = sequel::wait;
      }
      in.perform(std::move(made));
    }
    in.drop_buffer(*buffer);
  }
}

void run_evicting(setup asked, const std::function<void(world&)>& arm) {
  const bool churns = percent(50);
  if (churns) asked.ordinary_bytes = (asked.words_per_cell * sizeof(word) + 255) / 256 * 256;
  world in(asked);
  if (percent(70)) fill_the_device(in);
  arm(in);

  recipe from{.verbs = all_verbs(), .most_calls = 4, .short_limits = 10, .stop_tokens = 5, .cancels = 10};
  from.verbs.insert(from.verbs.end(), {verb::launch, verb::submit, verb::submit_batched, verb::prefetch});
  run_recipe(in, from, [&] {
    if (churns) churn_ordinary_buffers(in);
    pause(draw_time());
    if (percent(30)) in.runtime().trim();
    in.request_stop();
  });

  // A failure in reading the data back would hide its loss.
  in.device.calls_until_failure = in.device.failing_percent = 0;
  const std::size_t peak = in.runtime().stats().device.peak;
  if (peak > asked.options.max_device_bytes)
    fail("the device's limit was passed: ", peak, " bytes were in use");
  in.finish();
}

}  // namespace

setup evicting_setup() {
  setup asked{.buffers = 4, .cells = one_of<std::size_t>({4, 6}), .placement = tasuki::placement::evictable};
  asked.pages.device = one_of<std::size_t>({256, 512});
  asked.pages.pinned = one_of<std::size_t>({0, 1024, 4096});
  // Cells share pages, fill them or straddle them. The largest make extents of several pages.
  const std::size_t cell_bytes = asked.pages.device / 2 * one_of<std::size_t>({1, 2, 2, 2, 3, 3, 17});
  asked.words_per_cell = cell_bytes / sizeof(word);
  asked.options.max_device_bytes = asked.cells * cell_bytes;
  asked.options.max_pinned_bytes = (6 * asked.options.max_device_bytes) + (std::size_t{16} << 10);
  return asked;
}

void eviction(const setup& asked) {
  run_evicting(asked, [](world&) {});
}

void eviction_failures() {
  run_evicting(evicting_setup(), [](world& in) {
    if (percent(30)) {
      in.device.calls_until_failure = between(1, 40);
    } else if (percent(70)) {
      in.device.failing_percent = one_of<std::size_t>({5, 15, 40});
    } else {
      in.device.device_bytes = in.runtime().stats().device.limit / 4 * between(2, 3);
    }
  });
}

/// Each job needs the whole device, and the stream has room for one thing. None may load pages only to lose
/// them.
void eviction_on_one_stream() {
  setup asked = evicting_setup();
  asked.options.max_streams = asked.options.max_jobs_per_stream = 1;
  world in(asked);
  const std::size_t jobs = between(2, 3);
  for (std::size_t i = 0; i != jobs; ++i) hold_lease(in, {i, mode::overwrite}, {});
  on_threads(jobs, [&](std::size_t index) {
    in.perform({.what = one_of({verb::submit, verb::launch}), .accesses = {{index}}, .next = sequel::wait});
  });
  const std::uint64_t loaded = in.runtime().stats().bytes_uploaded;
  if (loaded > jobs * asked.options.max_device_bytes) fail(jobs, " jobs have loaded ", loaded, " bytes");
  in.finish();
}

}  // namespace sim
