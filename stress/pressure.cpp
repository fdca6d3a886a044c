// More work than the runtime can take, and work that is withdrawn.

#include <array>
#include <memory>
#include <mutex>
#include <stop_token>
#include <tuple>

#include "scenarios.hpp"
#include "work.hpp"

namespace stress {
namespace {

using tasuki::errc;

/// Where threads leave jobs for each other to cancel. Thread-safe.
class job_exchange {
 public:
  tasuki::job swap(tasuki::job mine) {
    const std::scoped_lock lock(mutex_);
    return std::exchange(left_, std::move(mine));
  }

 private:
  std::mutex mutex_;
  tasuki::job left_;
};

/// An addition that may never happen.
struct doubtful_job {
  tasuki::job job;
  word amount = 0;
  std::shared_ptr<tally> entries = std::make_shared<tally>();
};

std::chrono::microseconds short_time(worker& me) { return std::chrono::microseconds(me.below(300)); }

doubtful_job start_doubtful(rig& rt, worker& me, verb how, const words& to, std::stop_token stop) {
  auto request = rt.with(writes(to));
  request.droppable();
  if (me.one_in(2)) request.timeout(short_time(me));
  if (me.one_in(2)) request.when_ready();
  if (me.one_in(4)) request.stop_token(std::move(stop));

  doubtful_job made{.job = {}, .amount = me.any()};
  const update change = me.sometimes_late(update::add(made.amount));
  made.job = call(how, request, [change, entries = made.entries](auto where, const auto& span) {
    entries->add();
    apply(where, change, span);
  });
  return made;
}

void cancel(trial& t, const tasuki::job& victim) {
  if (!victim || !victim.cancel()) return;
  t.expect(refusal({errc::cancelled}, [&] { victim.wait(); }) == errc::cancelled, "a cancelled job succeeded");
}

/// A cancelled write must fail the readers of its range, and only those, until the range is overwritten.
void cancel_needed_write(trial& t, rig& rt, worker& me, modelled& data) {
  const modelled_range lost = data.slice(0, width / 2);
  const modelled_range spared = data.slice(width / 2, width / 2);
  {
    const auto blocker = data.real.host_read();
    t.expect(perform(rt, queued_verb(me), update::add(1), lost.real).cancel(),
             "a job behind a lease could not be cancelled");
  }
  t.expect(bool(refusal({errc::dependency_failed}, [&] { data.verify(t); })),
           "data that a cancelled job was to write passed as good");
  me.track(perform(rt, any_verb(me), update::mix(me.any()), spared));
  me.track(perform(rt, any_verb(me), update::fill(me.any()), lost));
  data.verify(t);
}

/// Offers `change` through a `try_` verb. False if it is refused.
bool offer(trial& t, rig& rt, worker& me, verb how, const update& change, const words& to) {
  const auto request = rt.with(writes(to));
  const auto accepted = [&](const auto& result) {
    t.expect(result || result.error() == errc::busy || result.error() == errc::overloaded,
             "a try_ verb was refused as neither busy nor overloaded");
    return result.has_value();
  };
  if (how == verb::lease) {
    const auto lease = request.try_lease();
    if (lease) apply(host{}, change, *lease);
    return accepted(lease);
  }

  // Only the callable owns the update, so `alive` tells whether a refused call has taken it.
  auto owned = std::make_shared<update>(change);
  const std::weak_ptr<update> alive = owned;
  const auto track = [&](const tasuki::result<tasuki::job>& started) {
    t.expect(started || !alive.expired(), "a refused callable was moved from");
    if (started) me.track(*started);
    return accepted(started);
  };
  if (how == verb::on_host) {
    auto work = [held = std::move(owned)](auto span) { apply(host{}, *held, span); };
    return track(request.try_on_host(std::move(work)));
  }
  auto body = [held = std::move(owned)](auto s, auto span) { apply(s, *held, span); };
  if (is_launch(how)) return track(request.try_launch(body));
  return track(request.try_submit(std::move(body)));  // NOLINT(performance-move-const-arg): it is moved
}

/// Behind a lease nothing ends, so an idle runtime must accept exactly as many jobs as it has room for.
void fill_queue(trial& t, rig& rt, std::size_t room) {
  modelled counter(make_words(rt, "counter", tasuki::placement::mirrored));
  auto blocker = counter.real.host_read();
  std::size_t accepted = 0;
  while (accepted <= room && rt.with(writes(counter.real)).try_submit(applying(update::add(1)))) ++accepted;
  blocker.release();
  t.expect_equal(accepted, room, "the number of jobs that the queue took");
  predict(update::add(static_cast<word>(accepted)), counter.model);
  counter.verify(t);
}

}  // namespace

void flood(trial& t) {
  t.on_runtime({}, [&](rig& rt) {
    modelled weights(make_words(rt, "weights", tasuki::placement::mirrored));
    perform(rt, verb::lease, update::fill(1), weights.all());

    t.on_threads([&](worker& me) {
      modelled chain(make_words(rt, "chain", nth_placement(2 * me.index())));
      const modelled_range all = chain.all();
      while (me.going()) {
        // Long runs of one verb keep the streams full, and each change of verb is a handoff.
        const verb how = me.one_in(4) ? verb::submit : verb::launch;
        const modelled_range from = me.one_in(2) ? weights.all() : modelled_range{};
        for (int i = 0; i != 256 && (i == 0 || t.going()); ++i) {
          me.track(perform(rt, how, update::mix(me.any()), all, from));
        }
        if (me.one_in(8)) chain.verify(t);
      }
      chain.verify(t);
    });
  });
}

void cancellation(trial& t) {
  tally callbacks_added;
  tally callbacks_run;
  t.on_runtime({}, [&](rig& rt) {
    std::vector<account> accounts = make_accounts(rt, "account", 4 + (t.threads() / 4));
    job_exchange exchange;

    t.on_threads([&](worker& me) {
      modelled own(make_words(rt, "own", nth_placement(me.index())));
      while (me.going()) {
        account& target = me.pick(accounts);
        std::stop_source stop;
        std::array<doubtful_job, 8> burst;
        {
          // Without a lease in the way, most jobs would start before anything could stop them.
          const auto blocker = me.one_in(2) ? target.real.host_read() : tasuki::host_lease<const word>();
          for (doubtful_job& each : burst) {
            each = start_doubtful(rt, me, queued_verb(me), target.real, stop.get_token());
            each.job.then([&](std::error_code) { callbacks_run.add(); });
            callbacks_added.add();
          }
        }
        cancel(t, me.pick(burst).job);
        cancel(t, exchange.swap(me.pick(burst).job));
        stop.request_stop();

        std::ignore = refusal({errc::timed_out, errc::cancelled}, [&] {
          const verb how = me.one_in(2) ? verb::launch : verb::lease;
          const doubtful_job direct = start_doubtful(rt, me, how, target.real, stop.get_token());
          target.booked.add(direct.amount);
          me.track(direct.job);
        });
        for (const doubtful_job& each : burst) {
          const bool ran = !refusal({errc::timed_out, errc::cancelled}, [&] { each.job.wait(); });
          t.expect_equal(each.entries->total(), ran ? 1 : 0, "the number of times that a body ran");
          if (ran) target.booked.add(each.amount);
        }
        if (me.one_in(4)) cancel_needed_write(t, rt, me, own);
      }
    });
    verify(t, accounts);
  });
  t.expect_equal(callbacks_run.total(), callbacks_added.total(), "the number of callbacks that ran");
}

void overload(trial& t) {
  const std::size_t room = 8 + (t.threads() / 2);
  t.on_runtime({.max_pending_jobs = room, .max_streams = 5, .max_jobs_per_stream = 4}, [&](rig& rt) {
    fill_queue(t, rt, room);
    t.on_threads([&](worker& me) {
      std::vector<modelled> chains;
      for (std::size_t i = 0; i != 4; ++i) chains.emplace_back(make_words(rt, "chain", nth_placement(i)));
      while (me.going()) {
        modelled& chain = me.pick(chains);
        const verb how = any_verb(me);
        const update change = me.sometimes_late(update::mix(me.any()));
        if (offer(t, rt, me, how, change, chain.real)) {
          predict(change, chain.model);
        } else if (me.one_in(2)) {
          me.track(perform(rt, how, change, chain.all()));
        }
      }
      for (const modelled& chain : chains) chain.verify(t);
    });
  });
}

}  // namespace stress
