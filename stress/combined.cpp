// Work that leaves in one driver call: batches and graphs. The other scenarios mix in some of both.

#include <array>
#include <tasuki/check.hpp>

#include "scenarios.hpp"
#include "work.hpp"

namespace stress {

void batches(trial& t) {
  t.on_runtime({}, [&](rig& rt) {
    std::vector<account> accounts = make_accounts(rt, "account", 16 + (2 * t.threads()));
    modelled weights(make_words(rt, "weights", tasuki::placement::mirrored));
    perform(rt, verb::lease, update::fill(1), weights.all());

    t.on_threads([&](worker& me) {
      std::vector<modelled> own;
      for (std::size_t i = 0; i != 8; ++i) own.emplace_back(make_words(rt, "own", nth_placement(i)));
      while (me.going()) {
        std::vector<std::tuple<tasuki::job, account*, word>> doubtful;
        for (modelled& each : own) {
          if (me.one_in(2)) me.track(perform(rt, host_verb(me), update::mix(me.any()), each.all()));
          const std::size_t count = 1 + me.below(width);
          me.track(perform(rt, verb::batched, me.sometimes_late(update::mix(me.any())),
                           each.any_slice(me, count), weights.any_slice(me, count)));

          account& shared = me.pick(accounts);
          const word amount = me.any();
          auto request = rt.with(writes(shared.real), reads(weights.real.slice(0, 0))).droppable();
          if (me.one_in(4)) request.timeout(std::chrono::microseconds(me.below(300)));
          if (me.one_in(8)) request.priority(tasuki::priority::urgent);
          doubtful.emplace_back(request.submit(rt.batched(update::add(amount))), &shared, amount);
        }
        std::get<tasuki::job>(me.pick(doubtful)).cancel();
        for (const auto& [job, target, amount] : doubtful) {
          const bool ran = !refusal({tasuki::errc::timed_out, tasuki::errc::cancelled}, [&] { job.wait(); });
          if (ran) target->booked.add(amount);
        }
        // A closed loop, since only threads whose earlier work has ended share a launch.
        for (modelled& each : own) {
          each.verify(t);
          me.track(perform(rt, verb::launched_in_batch, me.sometimes_late(update::mix(me.any())), each.all()));
          each.verify(t);
        }
      }
      for (const modelled& each : own) each.verify(t);
    });
    verify(t, accounts);
  });
}

void replays(trial& t) {
  t.on_runtime({}, [&](rig& rt) {
    const tasuki::graph peeking(
        rt, [](tasuki::stream s, tasuki::device_span<word> to, tasuki::device_span<const word> unnamed) {
          tasuki::check::touches(unnamed);
          apply(s, update::mix(0), to, unnamed);
        });
    t.on_threads([&](worker& me) {
      modelled input(make_words(rt, "input", nth_placement(me.index())));
      modelled sum(make_words(rt, "sum", nth_placement(me.index() + 2)));
      // Nine forms for eight places, so that there are replays, updates in place and new executables.
      const std::array changes{update::mix(me.any()), update::mix(me.any()),
                               update{.keep = 3, .gain = 1, .delay_us = 20}};
      const tasuki::device_span<const word> kept =
          t.racy() ? unsafe_device_span(rt, input.real) : tasuki::device_span<word>();
      while (me.going()) {
        for (int i = 0; i != 16; ++i) {
          const std::size_t count = width >> me.below(2);
          const std::size_t offset = me.one_in(2) ? 0 : width - count;
          me.track(
              perform(rt, verb::replayed, me.pick(changes), sum.slice(offset, count), input.slice(0, count)));
          if (t.racy()) me.track(rt.with(writes(sum.real)).launch(peeking(kept)));
          if (me.one_in(4)) me.track(perform(rt, any_verb(me), update::fill(me.any()), input.all()));
        }
        sum.verify(t);
      }
    });
  });
}

}  // namespace stress
